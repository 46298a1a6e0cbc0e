"""The detector's scorecard, and in words why it fired or stayed quiet."""

import numpy as np

from datta_engine.record.scorecard import Shift
from datta_tui.dashboard.canvas import BOLD, Canvas, Span, clipped
from datta_tui.dashboard.history import History
from datta_tui.dashboard.look import RESET, RIGHT, WRONG, Palette
from datta_tui.dashboard.panels.base import Panel
from datta_tui.text import plural


def verdict(run: History, batch: int, palette: Palette) -> list[Span]:
    """What the detector did at a batch, and why."""
    if run["skipped"][batch]:
        return [Span("skipped: ", palette.red | BOLD), Span("the loss was not finite")]
    if not run.detects and batch in run.tally.resets:
        return [
            Span(f"{RESET} {'reset at the true boundary' if run.oracle else 'it reset itself'}", palette.red | BOLD)
        ]
    if not run.detects:
        told = run.oracle or not run.config.get("continual")
        return [Span("off: the runner resets at shifts" if told else "none", palette.dim)]
    value, tau = run.statistic[batch], run.tau(batch)
    if batch in run.tally.resets and run.robust and not value > tau:
        return [Span(f"{RESET} the method reset itself", palette.red | BOLD)]
    if batch in run.tally.resets:
        return [Span(f"{RESET} fired: ", palette.red | BOLD), Span(f"{value:.3f} > τ {tau:.4g}")]
    if run.blind[batch]:
        need = "too few images" if run.robust else f"{plural(int(run['warmup'][batch]), 'batch', 'batches')} to go"
        return [Span("warming up: ", palette.orange), Span(need)]
    return [Span("quiet: ", palette.green), Span(f"{value:.3f} ≤ τ {tau:.4g}")]


def _outcome(run: History, shift: Shift, count: int) -> str:
    if shift.delay is not None:
        return f"found after {plural(shift.delay, 'batch', 'batches')}" if shift.delay else "reset on its first batch"
    if shift.pending:
        return "not found yet"
    batches = slice(shift.batch + (not run.robust), min(shift.deadline, count))
    armed = run.statistic[batches][~run.blind[batches]]
    if not len(armed):
        return "missed: still warming up"
    if run.robust:
        return f"missed: the distance peaked at {armed.max():.2f}"
    if armed[-1] < 0.98 and armed.max() < 1.02:
        return f"missed: the loss fell, ratio {armed.min():.2f}"
    return f"missed: the ratio peaked at {armed.max():.2f}"


class DetectorScore(Panel):
    heading = "Scorecard"

    def paint(self, canvas: Canvas) -> None:
        scene, run, palette = self.scene, self.scene.run, canvas.palette
        if not run.detects:
            self.nothing(canvas, "No detector is on. Use DA-TTA with --continual, or --detector robust.")
            return
        card = run.scorecard(scene.count)
        self.title(
            canvas,
            [Span(f"{len(card.delays)} of {plural(len(card.shifts), 'shift')} found", palette.blue)],
            [Span(f"{card.missed} missed", palette.orange)],
            [Span(plural(card.false_alarms, "false alarm"), palette.red)],
            [Span("" if card.mean_delay is None else f"mean delay {card.mean_delay:.1f}")],
            [Span(f"found means a reset within {run.patience} batches", palette.dim)],
        )
        canvas.write_spans(0, 1, [Span(f"At batch {scene.focus}: ", palette.dim), *verdict(run, scene.focus, palette)])

        current = int(np.searchsorted([shift.batch for shift in card.shifts], scene.focus, "right")) - 1
        room = max(canvas.height - 2, 0)
        first = min(max(current - room // 2, 0), max(len(card.shifts) - room, 0))
        for y, number in enumerate(range(first, min(first + room, len(card.shifts))), 2):
            shift = card.shifts[number]
            mark, colour = (" ", palette.dim) if shift.pending else (WRONG, palette.orange)
            mark, colour = (mark, colour) if shift.delay is None else (RIGHT, palette.blue)
            ink = palette.text | BOLD if number == current else palette.text
            change = clipped(f"{run.domain_at(shift.batch - 1).name} → {run.domain_at(shift.batch).name}", 37)
            canvas.write(0, y, f"{'▸' if number == current else ' '}{shift.batch:>6} {change}", ink)
            canvas.write(46, y, f"{mark} {_outcome(run, shift, scene.count)}", colour)
