"""Finds finished runs on disk and reads what a comparison needs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from datta_engine.core.documents import BadDocument, read_json
from datta_engine.core.errors import InputError, some
from datta_engine.core.limits import RECORD_BYTES
from datta_engine.record.directory import CONFIG, EVENTS, SUMMARY
from datta_engine.record.events import StoredEvent
from datta_engine.record.reader import RecordReader
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.registry import spec_of_record

Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1, lt=2**62)]
Positive = Annotated[float, Meta(gt=0, le=1e300)]


class DomainResult(Struct):
    name: str
    samples: Count
    error: Percent | None = None
    raw_error: Percent | None = None


class Summary(Struct):
    status: str
    message: str | None = None
    error: Percent | None = None
    raw_error: Percent | None = None
    domains: list[DomainResult] = []
    resets: list[int] = []
    steered: bool = False
    seconds: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    peak_bytes: Annotated[int, Meta(ge=0, lt=2**62)] | None = None


class _Computed(Struct):
    """The keys of config.json that are computed with. The others are only compared and shown."""

    method: str
    dataset: str
    seed: int
    batch_size: Count
    continual: bool
    order: str
    delta: Positive
    model: str = ""
    domains: list[str] = []
    rounds: Count = 1
    tau: Positive = 1
    short_window: Count = 1
    long_window: Count = 1
    options: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Run:
    directory: Path
    config: dict[str, Any]
    summary: Summary

    @property
    def method(self) -> str:
        return self.config["method"]

    @cached_property
    def spec(self) -> MethodSpec:
        return spec_of_record(self.config)

    @property
    def seed(self) -> int:
        return self.config["seed"]

    def events(self) -> Iterator[StoredEvent]:
        reader = RecordReader(self.directory)
        while True:
            yield from reader.read()
            if reader.share_read >= 1:
                return


def read_runs(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The completed runs in or under `paths`, and a sentence on each of the others."""
    runs, unfinished = [], []
    for directory in _find(paths):
        config = RecordReader(directory).config
        summary = _read_summary(directory / SUMMARY)
        if summary is None:
            unfinished.append(f"{directory} (still running, or killed)")
        elif summary.status != "completed":
            unfinished.append(f"{directory} ({': '.join(filter(None, (summary.status, summary.message)))})")
        else:
            try:
                msgspec.convert(config, _Computed)
            except (msgspec.ValidationError, UnicodeError) as error:
                raise _damaged(directory / CONFIG, error) from None
            runs.append(Run(directory, config, summary))
    if not runs:
        raise InputError(f"No run has completed: {some(unfinished, 3)}. Wait for them, or run them again.")
    return runs, [f"Left out {which}." for which in unfinished]


def _damaged(path: Path, error: object) -> InputError:
    return InputError(f"{path} is damaged ({error}). Copy the run again, or leave it out.")


def _read_summary(path: Path) -> Summary | None:
    try:
        summary = msgspec.convert(read_json(path, RECORD_BYTES), Summary)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Mend that, or leave the run out.") from None
    except BadDocument as error:
        raise _damaged(path, f"it {error}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise _damaged(path, error) from None
    if summary.status == "completed" and not summary.domains:
        raise _damaged(path, "it lists no domain")
    return summary


def _find(paths: Sequence[Path]) -> list[Path]:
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
