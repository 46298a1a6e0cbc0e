"""`datta-tui run`: progress bars on a terminal, plain lines in a log, and a table at the end."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, redirect_stdout
from time import monotonic
from typing import TextIO

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from datta_engine.core.errors import InputError
from datta_engine.record.events import Batch, Start
from datta_engine.record.tally import DomainScore, Tally
from datta_engine.run.session import Session
from datta_tui.exits import FAILED, INTERRUPTED, report, say, signals_interrupt
from datta_tui.text import duration, headline, plural, printable, rate

_HEARTBEAT_SECONDS = 30


def plain_console(file: TextIO) -> Console:
    """Control codes go to a terminal only, whatever FORCE_COLOR says."""
    terminal = file.isatty()
    return Console(file=file, force_terminal=terminal, width=None if terminal else 200, highlight=False)


class Reporter:
    def __init__(self, session: Session, console: Console) -> None:
        self._session, self._tally, self._console = session, session.tally, console
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(None),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            disable=not console.is_terminal,
            transient=True,
            refresh_per_second=2,
        )
        self._domain_bar = self.bars.add_task("", note="", total=None)
        self._run_bar = self.bars.add_task("all domains", note="", visible=False)
        self._task = ""
        self._last_line = monotonic()

    @contextmanager
    def live(self) -> Iterator[None]:
        """Show the bars. What a user's model prints goes with the log, so that --json prints only JSON."""
        with redirect_stdout(self._console.file), nullcontext() if self.bars.disable else self.bars:
            yield

    def line(self, text: str) -> None:
        self._console.print(Text(printable(text)), soft_wrap=True)
        self._last_line = monotonic()

    def loading(self, task: str, done: int, total: int | None) -> None:
        if task != self._task:
            self._task = task
            self.bars.remove_task(self._domain_bar)
            self._domain_bar = self.bars.add_task(printable(task), note="", total=total)
            if self.bars.disable and task.startswith(("Downloading", "Measuring", "Compiling")):
                self.line(task)
        self.bars.update(self._domain_bar, completed=done)

    def started(self, start: Start) -> None:
        settings = self._session.settings
        self.line(headline(dict(settings)))
        self.line(f"model: {start.weights}")
        if start.targets:
            self.line(f"targets: {start.targets}")
        self.line(f"device: {start.device_name} ({settings.backend}, {settings.precision})")
        for notice in start.notices:
            self.line(f"note: {notice}")
        if self._tally.batches:
            self.line(f"resuming at batch {self._tally.batches:,} of {sum(plan.batches for plan in start.domains):,}")

    def batch(self) -> None:
        tally, domain = self._tally, self._tally.current
        speed = tally.images_per_second
        pace = f"{rate(speed)}, {duration(tally.seconds_left or 0)} left" if speed else ""
        if not self.bars.disable:
            note = "" if domain.error is None else f"error {domain.error:.1f}%"
            name = printable(domain.name)
            self.bars.update(
                self._domain_bar, description=name, completed=domain.samples, total=domain.planned, note=note
            )
            self.bars.update(self._run_bar, completed=tally.images, total=tally.planned_images, note=pace, visible=True)
        elif domain.is_complete or monotonic() - self._last_line > _HEARTBEAT_SECONDS:
            error = "" if domain.error is None else f"error {domain.error:.2f}% on "
            self.line(
                f"[{tally.position + 1}/{len(tally.domains)}] {domain.name}: {error}"
                f"{domain.samples:,} of {domain.planned:,} images, {plural(domain.resets, 'reset')}, {pace}"
            )


def _error(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def score_table(tally: Tally) -> Table:
    table = Table(box=box.SIMPLE_HEAD if sys.stdout.isatty() else None, pad_edge=False)
    table.add_column("domain")
    filtered = tally.raw_error is not None
    for heading in "images", "error %", *["unfiltered %"] * filtered, "resets":
        table.add_column(heading, justify="right")

    def errors(score: DomainScore | Tally) -> list[str]:
        return [_error(score.error), *[_error(score.raw_error)] * filtered]

    for domain in tally.begun:
        table.add_row(Text(printable(domain.name)), str(domain.samples), *errors(domain), str(domain.resets))
    table.add_row("mean", str(tally.images), *errors(tally), str(len(tally.resets)), style="bold")
    return table


def print_result(session: Session) -> None:
    """The table of a run that has ended, and where its record is."""
    console, tally = plain_console(sys.stdout), session.tally
    if tally.images:
        console.print(score_table(tally))
    if tally.end and session.recorder.directory:
        speed = f" at {rate(tally.images_per_second)}" if tally.images_per_second else ""
        steered = ", steered by hand" if tally.steers else ""
        outcome = f"{tally.end.status.capitalize()}{speed}{steered}. Record: {session.recorder.directory}"
        console.print(Text(printable(outcome)), soft_wrap=True)


def offer_resume(session: Session) -> None:
    end, directory = session.tally.end, session.recorder.directory
    if directory and session.tally.batches and not (end and end.status == "completed"):
        say(f"To continue: datta-tui run --resume {shlex.quote(str(directory))}")


def run_headless(session: Session, fail_above: float | None, as_json: bool) -> int:
    """Run to the end, and return the exit status."""
    reporter = Reporter(session, plain_console(sys.stderr if as_json else sys.stdout))
    status = 0

    def check(start: Start) -> None:
        if fail_above is not None and not start.labelled:
            raise InputError("--fail-above needs an error rate, and these images have no labels. Leave it out.")

    try:
        with signals_interrupt(), reporter.live(), closing(session.events(reporter.loading, check)) as events:
            for event in events:
                if isinstance(event, Start):
                    reporter.started(event)
                elif isinstance(event, Batch):
                    reporter.batch()
    except KeyboardInterrupt:
        session.interrupt()
        status = INTERRUPTED
    except SystemExit:  # how Rich answers a closed pipe
        session.interrupt()
        raise
    except InputError:
        raise
    except Exception as failure:
        status = report(failure)
        offer_resume(session)
        return status
    if as_json:
        print(json.dumps(session.tally.summary() | {"directory": str(session.recorder.directory)}, indent=2))
    else:
        print_result(session)
    offer_resume(session)
    error = session.tally.error
    if not status and fail_above is not None and error is not None and error > fail_above:
        say(f"The mean error, {error:.2f}%, is above --fail-above {fail_above:g}.")
        return FAILED
    return status
