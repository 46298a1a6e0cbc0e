"""What `--method` can name: ours, a class in a file, or another package's entry point. Naming one imports nothing."""

from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING

from datta_engine.errors import InputError, describe, suggest
from datta_engine.fields import code_file

if TYPE_CHECKING:
    from datta_engine.methods.base import Method

METHODS = {
    "datta": "datta:DATTA",
    "source": "source:Source",
    "ttbn": "ttbn:TTBN",
    "tent": "tent:Tent",
    "eata": "eata:EATA",
    "eta": "eata:ETA",
    "sar": "sar:SAR",
    "lame": "lame:LAME",
    "cotta": "cotta:CoTTA",
    "rotta": "rotta:RoTTA",
    "rmt": "rmt:RMT",
    "memo": "memo:MEMO",
    "note": "note:NOTE",
    "delta": "delta:DELTA",
    "bufr": "bufr:BUFR",
    "roid": "roid:ROID",
    "unmix-tns": "unmix:UnMixTNS",
    "datta-a": "ablations:VariantA",
    "datta-b": "ablations:VariantB",
    "datta-c": "ablations:VariantC",
    "datta-d": "ablations:VariantD",
}
"""Each with its module in `methods`, and its class."""
ENTRY_POINTS = "datta_tui.methods"


def is_datta(method: object) -> bool:
    """DA-TTA or one of its ablations."""
    return isinstance(method, str) and method in METHODS and method.startswith("datta")


def exact_method(given: str) -> str:
    """The one spelling of a method that settings keep. A `ValueError` says why there is none."""
    if code := code_file(given):
        return f"{code[0]}:{code[1]}"
    spellings = {name.replace("-", ""): name for name in METHODS}
    if (name := given.lower()).replace("-", "").replace("_", "") in spellings:
        return spellings[name.replace("-", "").replace("_", "")]
    if name in (known := [*METHODS, *_plugins()]):
        return name
    raise ValueError(f"there is no such method.{suggest(name, known)} Give one of {', '.join(known)}, or FILE.py:CLASS")


def short_name(method: object) -> str:
    """What to call a method in a table or a path: a file's class goes by its own name."""
    return str(method).rpartition(":")[2]


def _plugins() -> dict[str, metadata.EntryPoint]:
    return {point.name.lower(): point for point in metadata.entry_points(group=ENTRY_POINTS)}


def method_class(method: str) -> "type[Method]":
    """Import a method, spelled as `exact_method` spells it."""
    from datta_engine.methods.base import Method
    from datta_engine.models.user_code import import_file

    file, _, name = METHODS.get(method, method).rpartition(":")
    if method in METHODS:
        found = getattr(import_module(f"datta_engine.methods.{file}"), name)
    elif file:
        found = import_file(Path(file), name)
    else:
        try:
            found = _plugins()[method].load()
        except Exception as error:
            raise InputError(f"Importing the method {method} raised {describe(error)}. Install it again.") from None
    if not (isinstance(found, type) and issubclass(found, Method)) or found.__abstractmethods__:
        raise InputError(f"{method} is no method. It must be a subclass of datta_engine.Method that defines adapt.")
    return found
