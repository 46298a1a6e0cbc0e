"""One experiment from settings to a closed record. `run` and `watch` both drive it, so their records agree."""

import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

from datta_engine.core.errors import InputError, describe
from datta_engine.core.progress import Progress, no_progress
from datta_engine.record.events import Batch, End, Event, Pace, Start, Steer
from datta_engine.record.reader import RecordReader
from datta_engine.record.writer import Inputs, Recorder
from datta_engine.run.stopped import StoppedRun, code_files
from datta_engine.spec.registry import short_name, stored_form
from datta_engine.spec.settings import Settings

if TYPE_CHECKING:
    from datta_engine.run.checkpoint import Checkpoints
    from datta_engine.run.experiment import Experiment
    from datta_engine.stages.pipeline import Pipeline


class NotFinite(ArithmeticError):
    def __str__(self) -> str:
        return "no batch gave finite logits and a finite loss. Check the model's weights, --mean and --std, and --lr."


class Session:
    def __init__(self, settings: Settings, stopped: StoppedRun | None = None) -> None:
        self.settings = settings
        """The settings as they were given, until the run begins. From then on, every `auto` is decided."""
        title = f"{settings.dataset}-{short_name(settings.method)}"
        self.recorder = Recorder(settings.model_dump(mode="json"), settings.out, title, resuming=stopped is not None)
        self.tally = self.recorder.tally
        self.notices: list[str] = []
        """What the user should be told before anything is loaded."""
        self._stopped = stopped
        self._lock = threading.Lock()
        self._closed = False
        self._saving = 0.0
        self._pipeline: Pipeline | None = None
        self._checkpoints: Checkpoints | None = None

    @classmethod
    def resuming(cls, directory: Path, flags: Mapping[str, Any] = {}, environment: Mapping[str, Any] = {}) -> Self:
        """Continue a stopped run. Its record is left as it is until everything has been loaded and checked."""
        stopped = StoppedRun(directory, flags, environment)
        session = cls(stopped.settings, stopped)
        if stopped.completed:
            session._read_record(stopped.directory)
            session.recorder.finish(stopped.directory)
            session.notices.append("This run has completed, so there is nothing to resume.")
        else:
            session.notices += [f"Resuming imports and runs {file}" for file in code_files(stopped.settings)]
        return session

    def events(
        self, progress: Progress = no_progress, check: Callable[[Start], None] | None = None
    ) -> Generator[Event, None, None]:
        """Load and run, yielding each event once it is on disk. `check` may refuse the run before it has a record.

        An exception closes the record as failed and is raised again. A caller that leaves early calls `interrupt`.
        """
        if self.tally.end:
            return
        try:
            progress("Importing PyTorch", 0, None)
            from datta_engine.run.experiment import prepare
            from datta_engine.run.runner import run

            experiment = prepare(self.settings, progress)
            if check:
                check(experiment.start)
            progress("Checking the data", 0, None)
            if not self._begin(experiment):
                return
            yield experiment.start
            assert self._checkpoints
            timed = False  # a checkpoint waits for a `Pace`, so that no batch's time is lost with a resume
            with closing(run(experiment, self.tally.batches)) as events:
                for event in events:
                    if isinstance(event, Pace):
                        event.saving, self._saving, timed = self._saving, 0, True
                    if isinstance(event, End) and self.tally.skipped == self.tally.batches > 0:
                        raise NotFinite
                    if not self._write(event):
                        return
                    if isinstance(event, Batch) and timed:
                        timed = False
                        if self._checkpoints.due and self.tally.images != experiment.stream.images:
                            self.save()
                    yield event
        except Exception as error:
            self.fail(error)
            raise

    def save(self) -> None:
        """Between two batches, write a checkpoint."""
        assert self._checkpoints
        began = perf_counter()
        with self._lock:
            if not self._ended:
                self.recorder.save(self._checkpoints.dump(self.recorder.position))
        self._saving += (cost := perf_counter() - began)
        self._checkpoints.postpone(cost)

    def steer(self, tau: float | None = None) -> None:
        """Between two batches, give the detector a new `tau`, or without one reset the method. This is recorded."""
        if self._pipeline and self._write(Steer(self.tally.batches, "reset" if tau is None else "tau", tau)):
            if tau is None:
                self._pipeline.reset()
            else:
                self._pipeline.set_tau(tau)
            self.save()  # batches can be computed again, but not this

    def fail(self, error: Exception) -> None:
        """Close the record as failed. Input that was refused before the run began leaves no record."""
        refused = isinstance(error, InputError)
        with suppress(OSError, InputError):  # a full disk must not hide the first cause
            self._end(End("failed", str(error) if refused else describe(error)), new_record=not refused)

    def interrupt(self) -> None:
        """Close the record unless the run has ended. Any thread may call this, even in the middle of a step."""
        self._end(End("interrupted"), new_record=True)

    def _begin(self, experiment: "Experiment") -> bool:
        """Open the record: a new one, or the stopped run's at its checkpoint. False if the session has ended."""
        from datta_engine.run.checkpoint import Checkpoints

        inputs, stopped = Inputs(experiment.settings.model_dump(mode="json"), experiment.digests()), self._stopped
        self._pipeline, self._checkpoints = experiment.pipeline, Checkpoints(experiment)
        if stopped:
            stopped.check(inputs)
        position = self._checkpoints.load(stopped.directory) if stopped else None
        with self._lock:
            if self._ended:
                return False
            self.settings, self.recorder.inputs = experiment.settings, inputs
            declared = stored_form(experiment.pipeline.around.spec)
            self.recorder.config = inputs.settings | ({"method_spec": declared} if declared else {})
            if stopped and position and position.sizes:
                self._closed = True  # a signal must not get a summary of half the tally written
                self.recorder.rewind(stopped.directory, position)
                self._read_record(stopped.directory)
                self._closed = False
            else:
                self.recorder.write(experiment.start)
        return True

    def _read_record(self, directory: Path) -> None:
        reader = RecordReader(directory)
        while events := reader.read():
            for event in events:
                self.tally.add(event)

    @property
    def _ended(self) -> bool:
        return self._closed or self.tally.end is not None

    def _write(self, event: Event) -> bool:
        with self._lock:
            if self._ended:
                return False
            self.recorder.write(event)
            return True

    def _end(self, end: End, new_record: bool) -> None:
        with self._lock:
            try:
                if not self._ended and (self.recorder.directory or (new_record and not self._stopped)):
                    self.recorder.write(end)
            finally:
                self._closed = True
                self.recorder.release()
