"""Imports the class of a method."""

from importlib import import_module
from pathlib import Path

from datta_engine.core.errors import InputError, describe
from datta_engine.core.user_code import import_file
from datta_engine.methods.base import Method
from datta_engine.spec.registry import METHODS, plugins


def method_class(method: str) -> type[Method]:
    """Import a method, spelled as `exact_method` spells it."""

    file, _, name = METHODS.get(method, method).rpartition(":")
    if method in METHODS:
        found = getattr(import_module(f"datta_engine.methods.{file}"), name)
    elif file:
        found = import_file(Path(file), name)
    else:
        try:
            found = plugins()[method].load()
        except Exception as error:
            raise InputError(f"Importing the method {method} raised {describe(error)}. Install it again.") from None
    if not (isinstance(found, type) and issubclass(found, Method)) or found.__abstractmethods__:
        raise InputError(f"{method} is no method. It must be a subclass of datta_engine.Method that defines adapt.")
    return found
