"""The lines above and below the views: status, view names, warnings and keys."""

from functools import cached_property

from datta_tui.dashboard.canvas import BOLD, REVERSE, Canvas, Span, clipped, width_of
from datta_tui.dashboard.history import History
from datta_tui.dashboard.keys import ALL_KEYS, VIEWS
from datta_tui.dashboard.look import STEER
from datta_tui.dashboard.panels.base import Gesture, Panel
from datta_tui.text import duration, headline, rate


def device_facts(run: History) -> list[str]:
    """The throughput, the device and its load, most telling first."""
    tally, facts = run.tally, []
    if tally.images_per_second:
        facts.append(rate(tally.images_per_second))
    if tally.start:
        facts.append(tally.start.device_name.removeprefix("NVIDIA "))
    if tally.pace and tally.pace.gpu_percent is not None:
        facts.append(f"GPU {tally.pace.gpu_percent}% {(tally.pace.gpu_bytes or 0) / 2**30:.1f} GiB")
    if tally.waiting_share is not None:
        facts.append(f"data wait {tally.waiting_share:.0%}")
    return facts


class Bar(Panel):
    needs_batches = False


class StatusBar(Bar):
    def paint(self, canvas: Canvas) -> None:
        feed, palette = self.scene.feed, canvas.palette
        canvas.paper[:] = palette.surface
        colours = {"running": palette.green, "playing": palette.green, "following": palette.green}
        colours |= {"completed": palette.blue, "failed": palette.red}
        x = canvas.write(0, 0, f" {feed.state} ", colours.get(feed.state, palette.orange) | BOLD | REVERSE) + 1
        if feed.runs:
            if self.scene.run.tally.steers:
                x = canvas.write(x, 0, f"{STEER} steered ", palette.purple | BOLD)
            x = canvas.write(x, 0, headline(self.scene.run.config), palette.text | BOLD)
            canvas.write_fitting(x + 2, 0, [[Span(str(self.scene.run.config.get("weights") or ""), palette.dim)]])
        if feed.loading:
            task, done, total = feed.loading
            amount = f" {done}/{total}" if total else f" {done}" if done else "…"
            self._progress(canvas, done / total if total else 0, [f"{clipped(task, canvas.width - 30)}{amount}"])
        elif feed.runs and (start := self.scene.run.tally.start):
            run, count = self.scene.run, self.scene.count
            facts = [f"{count}/{max(sum(domain.batches for domain in start.domains), count)}"]
            if not run.tally.end and run.tally.seconds_left is not None:
                facts.append(f"ETA {duration(sum(other.tally.seconds_left or 0 for other in self._computed()))}")
            self._progress(canvas, run.seen[count] / max(run.tally.planned_images, 1), facts + device_facts(run))

    def _computed(self) -> list[History]:
        """The runs whose remaining time adds up to the wait."""
        return self.scene.feed.runs if self.scene.feed.shares_device else [self.scene.run]

    def _progress(self, canvas: Canvas, share: float, facts: list[str]) -> None:
        length = max(canvas.width // 5 if canvas.width >= 120 else canvas.width // 10, 0)
        done = round(length * share)
        canvas.write(1, 1, "━" * done, canvas.palette.blue)
        canvas.write(1 + done, 1, "─" * (length - done), canvas.palette.faint)
        canvas.write_fitting(length + 2, 1, ([Span(fact)] for fact in facts))


class WarningBar(Bar):
    """Takes no room unless there is something that changes how the figures should be read."""

    @cached_property
    def message(self) -> str:
        tally = self.scene.run.tally if self.scene.feed.runs else None
        failure = [f"The run failed. {tally.end.message}"] if tally and tally.end and tally.end.message else []
        notices = [*self.scene.feed.notices, *(tally.start.notices if tally and tally.start else [])]
        return " ".join([*failure, *self.scene.warnings(), *notices])

    def paint(self, canvas: Canvas) -> None:
        message, more = f"! {self.message}", " (7 for all)"
        if len(message) > canvas.width:
            message = clipped(message, canvas.width - len(more)) + more
        canvas.write(0, 0, message, canvas.palette.orange)


class Buttons(Bar):
    """A row of words that can be clicked."""

    _actions: tuple[tuple[int, str], ...] = ()
    """The column at which each word ends, and its action."""

    def buttons(self, canvas: Canvas, buttons: list[tuple[list[Span], str]]) -> int:
        x, actions = 0, []
        for spans, action in buttons:
            x = canvas.write_spans(x, 0, spans)
            actions.append((x, action))
        self._actions = tuple(actions)
        return x

    def action_at(self, x: int, gesture: Gesture) -> str | None:
        return next((action for end, action in self._actions if x < end), None) if gesture == "click" else None


class ViewBar(Buttons):
    def paint(self, canvas: Canvas) -> None:
        palette, buttons = canvas.palette, []
        for number, view in enumerate(VIEWS, 1):
            chosen = palette.blue | BOLD | REVERSE if view == self.scene.view else None
            spans = [Span(f" {number} ", chosen or palette.blue), Span(f"{view.capitalize()} ", chosen or palette.dim)]
            buttons.append((spans, f"view('{view}')"))
        x = self.buttons(canvas, buttons)
        if self.scene.viewport.cursor is not None and self.scene.count:
            note = f"inspecting batch {self.scene.focus}; f follows the newest"
            canvas.write_fitting(x + 3, 0, [[Span(note, palette.orange)]])


class KeyBar(Buttons):
    """As many keys as fit. Help and quit always have a place."""

    def paint(self, canvas: Canvas) -> None:
        palette = canvas.palette
        canvas.paper[:] = palette.surface
        buttons = []
        for key in (key for key in ALL_KEYS if key.footer):
            word = "resume" if key.action == "toggle" and not self.scene.feed.playing else key.footer
            buttons.append(([Span(f" {key.shown} ", palette.orange | BOLD), Span(f"{word} ")], key.action))
        while len(buttons) > 2 and sum(width_of(spans) for spans, _ in buttons) > canvas.width:
            del buttons[-3]
        self.buttons(canvas, buttons)
