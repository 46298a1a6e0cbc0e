"""Imports the class of a method."""

from importlib import import_module

from datta_engine.core.errors import InputError
from datta_engine.methods.base import Method
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.plugins import import_plugin
from datta_engine.spec.registry import METHODS


def class_of(spec: MethodSpec) -> type[Method]:
    """Return the class of one of our methods."""
    module, _, name = spec.code.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), name)


def method_class(method: str) -> type[Method]:
    """Return the class of one of our methods or of a plug-in, given its name as settings store it."""
    if method in METHODS:
        return class_of(METHODS[method])
    found = import_plugin(method)
    if not (isinstance(found, type) and issubclass(found, Method)) or found.__abstractmethods__:
        raise InputError(f"{method} is no method. It must be a subclass of datta_engine.Method that defines adapt.")
    return found
