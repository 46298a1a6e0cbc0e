"""Imports the user's own Python files."""

import ast
import hashlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType

from datta_engine.core.errors import USER_CODE, InputError, describe, suggest


def import_file(path: Path, name: str) -> object:
    """Run the file, and return what it defines as `name`.

    The file may import its neighbours, the package that it is part of, and what lies in the working directory.
    """
    if not os.path.isfile(path) or path.suffix != ".py":  # noqa: PTH113 (Path's raises on too long a name)
        raise InputError(f"There is no Python file {path}. Check the path in FILE.py:{name or 'NAME'}.")
    file = Path(os.path.normpath(path.absolute())) if ".." in path.parts else path.absolute()
    try:
        package = _top_package(file)
        # In resnet/resnet.py, `resnet` must mean the folder, so the folder itself stays off the path.
        shadows = package and file.with_name(f"{package.name}.py").exists()
        _add_to_path(*([] if shadows else [file.parent]), *([Path.cwd()] if Path.cwd() in file.parents else []))
        module = _import_from_package(file, package) if package else _run(f"datta_user_{path.stem}", file)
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


def _top_package(file: Path) -> Path | None:
    """Return the outermost folder that the file imports as a package, as in `from .blocks` or `from models.blocks`."""
    relative, absolute = [0], [0]
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.ImportFrom) and node.level:
            relative.append(node.level)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            absolute += [_level_of(start + alias.name, file) for alias in node.names]
    if not 0 < (level := max(relative + absolute)) < len(file.parents):
        return None
    folder = file.parents[level - 1]
    while level not in absolute and folder.parent.name and (folder.parent / "__init__.py").is_file():
        folder = folder.parent
    return folder


def _level_of(imported: str, file: Path) -> int:
    """Return how many folders above the file the package of a dotted name is, or 0 if it is none of them."""
    top, second, *_ = (*imported.split("."), "")
    for level, folder in enumerate(file.parents, 1):
        if folder.name == top and second and ((folder / second).is_dir() or (folder / f"{second}.py").is_file()):
            return level
    return 0


def _import_from_package(file: Path, package: Path) -> ModuleType:
    """Import the file as `python -m` would from the folder above `package`, so that no module is loaded twice."""
    top, root = package.name, str(package.parent)
    sys.path.insert(0, root)  # the project's `datasets` goes before an installed one, but only during this import
    try:
        importlib.invalidate_caches()
        if not _leads_to(top, package):  # the name is taken, or has a dot in it
            top = f"datta_user_{hashlib.sha256(os.fsencode(package)).hexdigest()[:8]}"
            spec = ModuleSpec(top, None, is_package=True)
            spec.submodule_search_locations = [str(package)]
            sys.modules.setdefault(top, importlib.util.module_from_spec(spec))
        parent = ".".join([top, *file.parent.relative_to(package).parts])
        importlib.import_module(parent)
        name = parent if file.stem == "__init__" else f"{parent}.{file.stem.replace('.', '_')}"
        module = sys.modules[name] if hasattr(sys.modules.get(name), "__file__") else _run(name, file)
    finally:
        sys.path.remove(root)
        _add_to_path(package.parent)
    setattr(module, USER_CODE, True)
    return module


def _leads_to(name: str, package: Path) -> bool:
    spec = None if "." in name else importlib.util.find_spec(name)
    return bool(spec and str(package) in (spec.submodule_search_locations or ()))


def _run(name: str, file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    setattr(module, USER_CODE, True)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def _add_to_path(*folders: Path) -> None:
    """They go last, so that a file of the user's cannot hide a library."""
    sys.path.extend(str(folder) for folder in dict.fromkeys(folders) if str(folder) not in sys.path)
