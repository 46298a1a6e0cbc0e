"""Writes a file so that a reader sees all of it or none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from datta_engine.core.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` if the block ends well. Otherwise `path` stays as it was."""
    partial = path.with_name(f"{path.name[:200]}.partial")
    try:
        partial.unlink(missing_ok=True)  # in someone else's run it may be a link
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def check_writable(path: Path, option: str) -> None:
    """Refuse a path that `replacing` could not write, once its folders are made. `option` is the flag that gave it."""
    try:
        folder = next(parent for parent in path.parents if parent.exists())
        if path.exists() and not path.is_file():
            cause = "it is a folder" if path.is_dir() else "it is no ordinary file"
        elif not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            cause = f"{folder} is no writable folder"
        else:
            return
    except (OSError, StopIteration) as error:
        cause = getattr(error, "strerror", "it is a folder")
    raise InputError(f"Cannot write {path}: {cause}. Give {option} the name of another file.")
