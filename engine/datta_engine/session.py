"""One experiment from settings to a closed record. `run` and `watch` both drive it, so their records agree."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from datta_engine.errors import InputError, describe
from datta_engine.events import End, Event, Progress, Start, Steer, no_progress
from datta_engine.record import Recorder
from datta_engine.settings import Settings

if TYPE_CHECKING:
    from datta_engine.methods import Method


class Session:
    def __init__(self, settings: Settings) -> None:
        self.recorder = Recorder(settings)
        self.tally = self.recorder.tally
        self._lock = threading.Lock()
        self._failed = False
        self._method: Method | None = None

    def events(
        self, progress: Progress = no_progress, check: Callable[[Start], None] | None = None
    ) -> Generator[Event, None, None]:
        """Load and run, yielding each event once it is on disk. `check` may refuse the run before it has a record.

        An exception closes the record as failed and is raised again. A caller that leaves early calls `interrupt`.
        """
        try:
            progress("Importing PyTorch", 0, None)
            from datta_engine.experiment import prepare
            from datta_engine.runner import run

            experiment = prepare(self.recorder.settings, progress)
            if check:
                check(experiment.start)
            self.recorder.settings, self._method = experiment.settings, experiment.method
            with closing(run(experiment)) as events:
                for event in events:
                    if not self._write(event):
                        return
                    yield event
        except Exception as error:
            self.fail(error)
            raise

    def steer(self, tau: float | None = None) -> None:
        """Between two batches, give the detector a new `tau`, or without one reset the method. This is recorded."""
        if self._method and self._write(Steer(self.tally.batches, "reset" if tau is None else "tau", tau)):
            if tau is None:
                self._method.reset()
            else:
                self._method.set_tau(tau)

    def fail(self, error: Exception) -> None:
        """Close the record as failed. Input that was refused before the run began leaves no record."""
        refused = isinstance(error, InputError)
        if self.recorder.directory or not refused:
            with suppress(OSError, InputError):  # a full disk must not hide the first cause
                self._write(End("failed", str(error) if refused else describe(error)))
        self._failed = True

    def interrupt(self) -> None:
        """Close the record unless the run has ended. Any thread may call this, even in the middle of a step."""
        self._write(End("interrupted"))

    def _write(self, event: Event) -> bool:
        with self._lock:
            if self.tally.end or self._failed:
                return False
            self.recorder.write(event)
            return True
