"""Imports the class of a method."""

from importlib import import_module

from datta_engine.core.errors import InputError
from datta_engine.methods.base import Method
from datta_engine.spec.plugins import import_plugin
from datta_engine.spec.registry import METHODS


def method_class(method: str) -> type[Method]:
    """Return the class of one of our methods or of a plug-in, given its name as settings store it."""
    if method in METHODS:
        module, _, name = METHODS[method].code.partition(":")
        return getattr(import_module(f"{__package__}.{module}"), name)
    found = import_plugin(method)
    if not (isinstance(found, type) and issubclass(found, Method)) or found.__abstractmethods__:
        raise InputError(f"{method} is no method. It must be a subclass of datta_engine.Method that defines adapt.")
    return found
