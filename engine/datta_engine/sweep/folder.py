"""The sweep's folder: which directory is whose, and how far each run has come."""

import itertools
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from datta_engine.core.errors import InputError
from datta_engine.record.directory import CONFIG, EVENTS, SUMMARY
from datta_engine.spec.settings import Settings
from datta_engine.sweep.grid import Sweep

REQUEST = "sweep.json"
"""The settings as they were asked for. They identify a run, which config.json cannot: there `auto` is decided."""
LOG, JOB = "run.log", "slurm-job"
_VERDICTS = "Error: ", "The run failed. "
_MACHINE = {"device", "workers", "thumbnails"}


@dataclass(frozen=True)
class Run:
    directory: Path
    settings: Settings

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def summary(self) -> dict[str, Any]:
        return _read_json(self.directory / SUMMARY)

    @property
    def completed(self) -> bool:
        return self.summary.get("status") == "completed"

    @property
    def begun(self) -> bool:
        return (self.directory / LOG).exists()

    @property
    def resumable(self) -> bool:
        return any((self.directory / name).exists() for name in (CONFIG, EVENTS))

    def claim(self) -> None:
        """Make the directory this run's."""
        self.directory.mkdir(parents=True, exist_ok=True)
        partial = self.directory / f"{REQUEST}.partial"
        partial.write_text(json.dumps(_request(self.settings), indent=2) + "\n", encoding="utf-8")
        partial.replace(self.directory / REQUEST)

    def trouble(self) -> str:
        """Why it did not complete, as far as the record or the log tells."""
        lines = (self.directory / LOG).read_text("utf-8", "replace").split("\n") if self.begun else []
        last, summary = next((line for line in reversed(lines) if line.strip()), "It did not start."), self.summary
        # A resume that fails while it loads leaves the summary of the attempt before.
        if summary and not last.startswith(_VERDICTS):
            return summary.get("message") or f"It was {summary.get('status')}."
        return last.removeprefix(_VERDICTS[0]).removeprefix(_VERDICTS[1])


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _request(settings: Settings) -> dict[str, Any]:
    """No file may give empty domains, which are a preset's way to say all."""
    return settings.model_dump(mode="json", exclude={"out", "revision", *([] if settings.domains else ["domains"])})


@cache
def _defaults() -> dict[str, Any]:
    return Settings().model_dump(mode="json")


def _identity(request: Mapping[str, Any], ignored: Collection[str]) -> str:
    """Defaults are left out, so that a release with a new setting still knows the runs made before it."""
    kept = {key: value for key, value in request.items() if key not in ignored and value != _defaults().get(key)}
    return json.dumps(kept, sort_keys=True)


def place(sweep: Sweep) -> tuple[list[Run], list[Path]]:
    """Find each run's directory by its settings, or give it a free name. Also list the folder's other runs."""
    if (sweep.folder / CONFIG).exists():
        raise InputError(f"{sweep.folder} is a single run's directory. Give the sweep another --out.")
    ignored = _MACHINE - sweep.varied
    present = sorted(sweep.folder.glob("[!.]*"))
    requests = {path: request for path in present if (request := _read_json(path / REQUEST))}
    known = {_identity(request, ignored): path for path, request in reversed(requests.items())}
    taken = {path.name.casefold() for path in present}
    runs = []
    for point in sweep.points:
        directory = known.pop(_identity(_request(point.settings), ignored), None)
        if not directory:
            names = itertools.chain([point.name], (f"{point.name}_{number}" for number in itertools.count(2)))
            directory = sweep.folder / next(name for name in names if name.casefold() not in taken)
            taken.add(directory.name.casefold())
        runs.append(Run(directory, point.settings))
    ours = {run.directory for run in runs}
    return runs, [path for path in present if path not in ours and (path / CONFIG).exists()]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other sweeps out of it."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another sweep is at work in {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write the sweep to {folder}: {error.strerror}. Choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
