"""Test-time adaptation for BatchNorm image classifiers.

The names in `__all__` are the public API. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from datta_engine.errors import InputError

if TYPE_CHECKING:
    from datta_engine.api import Adapter, adapt
    from datta_engine.methods.base import Method, Step

__all__ = ["Adapter", "InputError", "Method", "Step", "adapt"]


def __getattr__(name: str) -> Any:
    # PyTorch takes seconds to import, and settings and records must be usable without it.
    if name in __all__:
        return getattr(
            import_module("datta_engine.methods.base" if name in ("Method", "Step") else "datta_engine.api"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
