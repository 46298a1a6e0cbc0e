"""Runs one experiment, from its settings to a closed record. `run` and `watch` both use it, so their records agree."""

import shlex
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

from datta_engine.core.errors import InputError, describe
from datta_engine.core.progress import Progress, no_progress
from datta_engine.record.events import Batch, End, Event, Pace, Start, Steer
from datta_engine.record.reader import RecordReader
from datta_engine.record.writer import Inputs, Recorder
from datta_engine.run.saving import ModelFile
from datta_engine.run.stopped import StoppedRun, code_files
from datta_engine.spec.addresses import HIDDEN, Url
from datta_engine.spec.registry import short_name, stored_form
from datta_engine.spec.settings import Settings

if TYPE_CHECKING:
    from datta_engine.run.checkpoint import Checkpoints
    from datta_engine.run.experiment import Experiment


class NotFinite(ArithmeticError):
    def __str__(self) -> str:
        return "no batch gave finite logits and a finite loss. Check the model's weights, --mean and --std, and --lr."


class Session:
    """One thread iterates over `events`. Any other may call `stop`, `request_stop` or `interrupt`."""

    def __init__(self, settings: Settings, stopped: StoppedRun | None = None, beside: "Session | None" = None) -> None:
        """Prepare to run, without loading anything.

        Args:
            settings: What to run.
            stopped: The run to continue, if any.
            beside: A session whose `--input` frames this one gets too. Each batch is computed there first.
        """
        self.settings = settings
        """The settings as they were given, until the run begins. From then on, every `auto` is decided."""
        title = f"{settings.dataset}-{short_name(settings.method)}"
        self.recorder = Recorder(settings.model_dump(mode="json"), settings.out, title, resuming=stopped is not None)
        self.tally = self.recorder.tally
        self.notices: list[str] = []
        """What the user should be told before anything is loaded."""
        self.experiment: Experiment | None = None
        """What has been loaded, once the run has begun."""
        self.model_file: ModelFile | None = None
        """Where the adapted model goes when the run completes, or is stopped between two batches."""
        self.estimate_without_labels = False
        """Turn `--estimate` on if the stream turns out to have no labels."""
        self._stopped, self._beside = stopped, beside
        self._checkpoints: Checkpoints | None = None
        self._runner: Iterator[Event] = iter(())
        self._record_lock = threading.Lock()
        self._step_lock = threading.RLock()
        self._closed = False
        self._in_step = False
        """True during a step, and after one that raised. The method's state must not be saved then."""
        self._saving_seconds = 0.0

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

    @property
    def resume_command(self) -> str:
        """The command that continues this run. Where a URL has a password, the user must fill that in."""
        words = ["datta-tui", "run", "--resume", str(self.recorder.directory)]
        if isinstance(url := self.settings.input, Url) and HIDDEN in url:
            words += ["--input", url]
        return shlex.join(words)

    def events(
        self, progress: Progress = no_progress, check: Callable[[Start], None] | None = None
    ) -> Generator[Event, None, None]:
        """Load and run, yielding each event once it is on disk. `check` may refuse the run before it has a record.

        An exception closes the record as failed and is raised again. A caller that leaves early calls `stop`.
        """
        if self.tally.end:
            return
        try:
            progress("Importing PyTorch", 0, None)
            from datta_engine.run.experiment import prepare
            from datta_engine.run.runner import run

            leader = self._beside.experiment if self._beside else None
            experiment = prepare(
                self.settings, progress, leader.stream if leader else None, self.estimate_without_labels
            )
            with closing(experiment.stream):
                if check:
                    check(experiment.start)
                if self.model_file:
                    self.model_file.check(experiment)
                progress("Checking the data", 0, None)
                if not self._begin(experiment):
                    return
                self._runner = runner = run(experiment, self.tally.batches)
                experiment.stream.begin()
                self.experiment = experiment
                try:
                    yield experiment.start
                    while events := self._step():
                        yield from events
                finally:
                    with self._step_lock:
                        runner.close()
        except Exception as error:
            self.fail(error)
            raise

    def save(self) -> None:
        """Write a checkpoint. Call this between two batches."""
        assert self._checkpoints
        began = perf_counter()
        with self._record_lock:
            if not self._ended:
                self.recorder.save(self._checkpoints.dump(self.recorder.position))
        self._saving_seconds += (cost := perf_counter() - began)
        self._checkpoints.postpone(cost)

    def steer(self, tau: float | None = None) -> None:
        """Between two batches, give the detector a new `tau`, or without one reset the method. This is recorded."""
        with self._step_lock:
            if self.experiment and self._write(Steer(self.tally.batches, "reset" if tau is None else "tau", tau)):
                if tau is None:
                    self.experiment.pipeline.reset()
                else:
                    self.experiment.pipeline.set_tau(tau)
                self.save()  # batches can be computed again, but not this

    def request_stop(self) -> bool:
        """Make `events` write a checkpoint and end after the present batch. It is safe in a signal handler.

        Returns:
            False if that cannot help, because the run is still loading, has ended, or was asked before.
        """
        if not self.experiment or self._ended or self.experiment.stream.stopping:
            return False
        self.experiment.stream.stopping = True
        return True

    def stop(self, patience: float = 5.0) -> None:
        """Write a checkpoint, and close the record as interrupted unless the run has ended.

        If a step is being computed and takes over `patience` seconds more, the last checkpoint stays.
        """
        self.request_stop()
        if self.experiment and self._step_lock.acquire(timeout=patience):
            try:
                if not self._in_step and not self._step():  # the runner reports its last timings, unless it is closed
                    self._record(End("interrupted"))
            finally:
                self._step_lock.release()
        self.interrupt()

    def interrupt(self) -> None:
        """Close the record at once and with no checkpoint, even in the middle of a step, unless the run has ended."""
        self._end(End("interrupted"), new_record=True)

    def fail(self, error: Exception) -> None:
        """Close the record as failed. Input that was refused before the run began leaves no record."""
        refused = isinstance(error, InputError)
        with suppress(OSError, InputError):  # a full disk must not hide the first cause
            self._end(End("failed", str(error) if refused else describe(error)), new_record=not refused)

    def _step(self) -> list[Event]:
        """Compute and record the next batch, or the end. Return its events, or none if the session has ended."""
        with self._step_lock:
            if self._ended:
                return []
            assert self._checkpoints
            assert self.experiment
            events, self._in_step = [], True
            for event in self._runner:
                if not self._record(event):
                    return []
                events.append(event)
                if isinstance(event, Batch):
                    break
            self._in_step = False
            # A checkpoint waits for a `Pace`, so that no batch's time is lost with a resume.
            timed = any(isinstance(event, Pace) for event in events)
            if timed and self._checkpoints.due and self.tally.images != self.experiment.stream.images:
                self.save()
            return events

    def _record(self, event: Event) -> bool:
        """Write one of the runner's events. Return False if the session has ended."""
        match event:
            case Pace():
                event.saving, self._saving_seconds = self._saving_seconds, 0
            case End(status="completed") if self.tally.skipped == self.tally.batches > 0:
                raise NotFinite
            case End(status="interrupted"):
                with suppress(OSError):  # on a full disk, the last checkpoint still holds
                    self.save()
        if isinstance(event, End) and self.model_file and self.experiment and self.tally.batches:
            self.model_file.write(self.experiment)  # before the end is recorded, so that a failure can be resumed
        return self._write(event)

    def _begin(self, experiment: "Experiment") -> bool:
        """Open a new record, or the stopped run's at its checkpoint. Return False if the session has ended."""
        from datta_engine.run.checkpoint import Checkpoints

        inputs, stopped = Inputs(experiment.settings.model_dump(mode="json"), experiment.digests()), self._stopped
        self._checkpoints = Checkpoints(experiment)
        if stopped:
            stopped.check(inputs)
        position = self._checkpoints.load(stopped.directory) if stopped else None
        if stopped and position and not experiment.stream.repeatable:
            position = stopped.keep_batches(position, experiment.stream.continue_after)
        with self._record_lock:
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
        with self._record_lock:
            if self._ended:
                return False
            self.recorder.write(event)
            return True

    def _end(self, end: End, new_record: bool) -> None:
        with self._record_lock:
            try:
                if not self._ended and (self.recorder.directory or (new_record and not self._stopped)):
                    self.recorder.write(end)
            finally:
                self._closed = True
                self.recorder.release()
