"""Runs the engine in a worker thread. It only appends to the record, which the dashboard reads like any other."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing

from datta_engine.record.directory import AGAINST
from datta_engine.record.events import Batch, Event
from datta_engine.run.session import Session
from datta_engine.spec.settings import Settings
from datta_tui.dashboard.feed import Feed, Until
from datta_tui.dashboard.history import History


class LiveFeed(Feed):
    shares_device = True

    def __init__(self, session: Session, rival: Settings | None = None, paused: bool = False) -> None:
        super().__init__(paused)
        self.sessions, self.notices = [session], session.notices
        self.loading = "Starting", 0, None
        self._rival = rival
        self._wake = threading.Condition()
        self._steers: list[float | None] = []
        self._steps = 0
        """Further single batches that were asked for while one was being computed."""
        self._parked = self._stopping = False
        self._error: Exception | None = None
        self._shown: object = None
        self._worker = threading.Thread(target=self._work, name="engine", daemon=True)

    def start(self) -> None:
        self._worker.start()

    def stop(self, patience: float) -> bool:
        """Close the records, and say whether the engine's thread ended within `patience` seconds."""
        with self._wake:
            self._stopping = True
            self._wake.notify()
        for session in self.sessions:
            session.interrupt()
        if self._worker.is_alive():
            self._worker.join(patience)
        return not self._worker.is_alive()

    @property
    def count(self) -> int:
        return len(self.runs[0]) if self.runs else 0

    @property
    def state(self) -> str:
        if self.loading or not self.runs:
            return "loading"
        if end := self.runs[0].tally.end:
            return end.status
        if self.until is not Until.NOW:
            return "running"
        caught_up = all(len(run) == self.sessions[0].tally.batches for run in self.runs)
        return "paused" if self._parked and caught_up else "pausing"

    @property
    def playing(self) -> bool:
        return self.until is not Until.NOW

    @property
    def behind(self) -> bool:
        stepping = not self.loading and (self.until is Until.BATCH or self.state == "pausing" or bool(self._steers))
        return super().behind or (stepping and self._worker.is_alive())

    def poll(self) -> bool:
        if self._error:
            raise self._error
        if not self.loading and not self.runs:
            self.runs = [History(session.recorder.directory) for session in self.sessions if session.recorder.directory]
            self.name_runs()
        news = [run.poll() for run in self.runs]
        before, self._shown = self._shown, (self.state, self.loading)
        return any(news) or before != self._shown

    def play(self, until: Until, cursor: int | None = None) -> None:
        with self._wake:
            self._steps = self._steps + 1 if until is self.until is Until.BATCH else 0
            self.until = until
            self._wake.notify()

    def cannot_steer(self) -> str | None:
        if self.state != "paused":
            return "The run has ended." if self.sessions[0].tally.end else "Pause first, with space."
        if self.runs[0].reader.directory != self.sessions[0].recorder.directory:
            return "Only the main run can be steered. Go back to it with o."
        return None

    def steer(self, tau: float | None) -> None:
        with self._wake:
            self._steers.append(tau)
            self._wake.notify()

    # The rest runs in the engine's thread.

    def _work(self) -> None:
        try:
            with ExitStack() as stack:
                main = self.sessions[0]
                if self._rival:  # refused later, it would leave a failed run in --out
                    from datta_engine.run.source_images import source_need

                    source_need(self._rival)
                streams = [self._load(main, stack)]
                if self._rival and main.recorder.directory and not self._stopping:
                    self.sessions.append(
                        Session(self._rival.model_copy(update={"out": main.recorder.directory / AGAINST}))
                    )
                    streams.append(self._load(self.sessions[1], stack))
                self.loading = None
                while main.tally.images < main.tally.planned_images and self._wait():
                    shifts, resets = len(main.tally.shifts), len(main.tally.resets)
                    for events in streams:
                        next((event for event in events if isinstance(event, Batch)), None)
                    self._count_batch(len(main.tally.shifts) > shifts, len(main.tally.resets) > resets)
                if not self._stopping:
                    for events in streams:
                        list(events)
        except Exception as error:
            for session in self.sessions:
                session.fail(error)
            self._error = error

    def _load(self, session: Session, stack: ExitStack) -> Iterator[Event]:
        def progress(task: str, done: int, total: int | None) -> None:
            self.loading = task, done, total

        events = stack.enter_context(closing(session.events(progress)))
        next(events, None)
        return events

    def _wait(self) -> bool:
        """Block while paused, and say whether to go on."""
        with self._wake:
            while not self._stopping and (self._steers or self.until is Until.NOW):
                if self._steers:
                    self.sessions[0].steer(self._steers[0])
                    del self._steers[0]
                else:
                    self._parked = True
                    self._wake.wait()
            self._parked = False
            return not self._stopping

    def _count_batch(self, shifted: bool, reset: bool) -> None:
        with self._wake:
            if self._steps:
                self._steps -= 1
            else:
                self.until = self.until.after(shifted, reset)
