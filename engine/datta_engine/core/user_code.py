"""Imports the user's own Python files."""

import importlib.util
import os
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

from datta_engine.core.errors import USER_CODE, InputError, describe, suggest


def import_file(path: Path, name: str) -> object:
    """Run the file, and return what it defines as `name`."""
    spec = importlib.util.spec_from_file_location(f"datta_user_{path.stem}", path)
    if not os.path.isfile(path) or not spec or not spec.loader:  # noqa: PTH113 (Path's raises on too long a name)
        raise InputError(f"There is no Python file {path}. Check the path in FILE.py:{name or 'NAME'}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    setattr(module, USER_CODE, True)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {path} raised {describe(error)}. Mend the file.") from None
    if not hasattr(module, name):
        raise InputError(f"{path} defines no {name!r}.{suggest(name, vars(module))}")
    return getattr(module, name)


def load_entry_point(point: EntryPoint) -> object:
    """Import what another package's entry point names."""
    found = point.load()
    if module := sys.modules.get(getattr(found, "__module__", "")):
        setattr(module, USER_CODE, True)
    return found
