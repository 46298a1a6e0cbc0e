"""Writes the run directory. docs/record.md describes the format."""

import itertools
import json
import os
import platform
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from datta_engine.errors import InputError
from datta_engine.events import Batch, End, Event, Pace, Start, Thumbnails
from datta_engine.registry import short_name
from datta_engine.settings import Settings
from datta_engine.tally import Tally

FORMAT = 1
CONFIG, SUMMARY = "config.json", "summary.json"
EVENTS, PACE, THUMBNAILS = "events.jsonl", "pace.jsonl", "thumbnails.bin"
AGAINST = "against"
"""The subdirectory that holds the second run of `watch --against`."""
_FACTS = ("device_name", "weights", "fingerprint", "targets", "generated")
PROVENANCE = ("format", "versions", *_FACTS)
"""The keys of config.json that are not settings."""

_PACKAGES = ("datta-tui", "torch", "torchvision", "timm", "numpy", "pillow")


def check_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise InputError(f"{path} is in format {version!r}, and this release reads format {FORMAT}. Upgrade datta-tui.")


class Recorder:
    """Appends events to a run directory and keeps their tally.

    The directory is made at the first event, so input that is refused while loading leaves nothing behind.
    Each event is handed to the operating system before `write` returns.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """As given at first. The runner replaces them once `auto` has been decided."""
        self.tally = Tally()
        self.directory: Path | None = None
        self._files: dict[str, BinaryIO] = {}
        self._thumbnails: tuple[int, int] | None = None
        _check_free(settings.out or Path("runs").absolute(), may_hold_runs=settings.out is None)

    def write(self, event: Event) -> None:
        directory = self.directory or self._open(event if isinstance(event, Start) else None)
        if isinstance(event, Thumbnails):
            self._thumbnails = self._files[THUMBNAILS].tell(), len(event.jpeg)
            self._append(THUMBNAILS, event.jpeg)
            return
        if isinstance(event, Batch):
            event.thumbnails, self._thumbnails = self._thumbnails, None
        # Timings have a file of their own, so that two runs of one experiment have the same events.jsonl.
        self._append(PACE if isinstance(event, Pace) else EVENTS, msgspec.json.encode(event) + b"\n")
        self.tally.add(event)
        if isinstance(event, End):
            for file in self._files.values():
                file.close()
            _write_json(directory / SUMMARY, self.tally.summary())

    def _append(self, name: str, content: bytes) -> None:
        self._files[name].write(content)
        self._files[name].flush()

    def _open(self, start: Start | None) -> Path:
        directory = self.settings.out or _new_directory(self.settings)
        directory.mkdir(parents=True, exist_ok=True)
        try:
            self._files = {name: (directory / name).open("xb") for name in (EVENTS, PACE, THUMBNAILS)}
        except FileExistsError:
            raise _taken(directory) from None
        versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}
        facts = {key: getattr(start, key, None) for key in _FACTS}
        settings = self.settings.model_dump(mode="json") | {"out": str(directory)}
        _write_json(directory / CONFIG, {"format": FORMAT, **settings, **facts, "versions": versions})
        self.directory = directory
        return directory


def _taken(directory: Path) -> InputError:
    return InputError(f"{directory} already holds a run, which is never overwritten. Choose another --out.")


def _check_free(directory: Path, may_hold_runs: bool) -> None:
    try:
        if not may_hold_runs and any(
            (directory / name).exists() for name in (CONFIG, EVENTS, PACE, THUMBNAILS, SUMMARY)
        ):
            raise _taken(directory)
        nearest = next(folder for folder in (directory, *directory.parents) if folder.exists())
    except OSError as error:
        raise InputError(f"Cannot write the run to {directory}: {error.strerror}. Choose another --out.") from None
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write the run to {directory}: {nearest} is no writable folder. Choose another --out.")


def _new_directory(settings: Settings) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{settings.dataset}-{short_name(settings.method)}"
    for attempt in itertools.count(1):
        directory = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}").absolute()
        try:
            directory.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return directory


def _write_json(path: Path, content: dict[str, Any]) -> None:
    """Write so that a reader sees the whole file or none."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    partial.replace(path)
