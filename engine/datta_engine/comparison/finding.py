"""Finds the run directories in or under the paths that the user gave."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from datta_engine.core.errors import InputError
from datta_engine.record.directory import CONFIG, EVENTS, SUMMARY


def find_runs(paths: Sequence[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            if not (folder := path.expanduser()).is_dir():
                cause = "is a file" if folder.exists() else "does not exist"
                raise InputError(f"{path} {cause}. Give a run directory, or a folder that holds some.")
            inside = list(_walk(folder, set()))
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Give folders you can read.") from None
        except RuntimeError:  # ~nobody
            raise InputError(f"{path} does not exist. Give a run directory, or a folder that holds some.") from None
        if not inside:
            raise InputError(f"There is no run in {path}. Give a folder that `datta-tui run` or `sweep` wrote to.")
        for directory in inside:
            found.setdefault(directory.resolve(), directory)
    return list(found.values())


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:  # links may form a loop
        return
    seen.add(real)
    if _is_run(folder):
        yield folder
    for child in sorted(folder.iterdir()):
        if not child.name.startswith(".") and child.is_dir():
            yield from _walk(child, seen)


def _is_run(folder: Path) -> bool:
    """Other tools write a config.json too. A run may have been copied without its events."""
    if not (folder / CONFIG).is_file():
        return False
    return (folder / EVENTS).is_file() or (
        (folder / SUMMARY).is_file() and b'"format"' in (folder / CONFIG).read_bytes()
    )
