"""The line charts."""

from typing import NamedTuple

import numpy as np

from datta_tui.dashboard.canvas import Canvas, Span, clipped
from datta_tui.dashboard.history import Floats, History, Ints
from datta_tui.dashboard.look import RESET
from datta_tui.dashboard.panels.timeline import TimePanel
from datta_tui.dashboard.plot import Columns, line_dots, value_range
from datta_tui.dashboard.scene import Scene

_LOG_SPREAD = 4
_SMOOTHING = 25
"""Overlaid runs show a trailing mean over one part in this many of the batches in view."""


class Line(NamedTuple):
    label: str
    low: Floats
    high: Floats
    series: int
    value: str = ""
    """At the cursor. The legend leaves the values out where they would crowd out a label."""


def number(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")


def percent(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.1f}%"


class Chart(TimePanel):
    unit = ""

    def plot_columns(self, canvas: Canvas) -> Columns:
        return self.columns(canvas.dots_per_cell[0])

    def draw(
        self, canvas: Canvas, lines: list[Line], scale: tuple[float, float] | None = None, heading: str = ""
    ) -> int:
        """Draw the lines, earlier ones on top, with their legend. Returns the column after the legend."""
        look, (across, down), rows = canvas.look, canvas.dots_per_cell, canvas.height - 1
        bottom, top = scale or value_range(*(values for line in lines for values in (line.low, line.high)))
        # A shift can raise the loss thirty times, which on a linear scale would flatten all the rest.
        logarithmic = not scale and not self.unit and 0 < _LOG_SPREAD * bottom < top
        warp = np.log if logarithmic else np.asarray
        ends = float(warp(bottom)), float(warp(top))
        for line in reversed(lines):
            dots = line_dots(warp(line.low), warp(line.high), ends, rows * down, (canvas.width - self.indent) * across)
            canvas.dots(self.indent, 1, dots, look.series_colour(line.series), line.series)
        for row in {0, rows - 1, *([(rows - 1) // 2] if rows > 6 and rows % 2 else [])} if rows > 1 else ():
            value = (np.geomspace if logarithmic else np.linspace)(top, bottom, rows)[row]
            self.label(canvas, 1 + row, f"{value:.0f}{self.unit}" if scale or self.unit else number(value))
        if rows:
            resets = self.indent + self.columns().of(self.scene.run.resets(self.scene.count))
            canvas.rule(resets, rows, rows + 1, RESET, canvas.palette.red)
        self.mark(canvas)
        labels = [f"{line.label} {line.value}".strip() for line in lines]
        if len(heading or self.heading) + sum(len(label) + 4 for label in labels) > canvas.width:
            labels = [line.label or line.value for line in lines]
        legend = (
            [Span(f"{look.swatch(line.series)} {label}", look.series_colour(line.series))]
            for line, label in zip(lines, labels, strict=True)
        )
        return self.title(canvas, *legend, *[[Span("log", canvas.palette.dim)]] * logarithmic, heading=heading)


def right_by(run: History, images: Ints) -> Floats:
    """How many of its first `images` a run got right. Runs with different batches are aligned through this."""
    if not len(run) or not run.labelled:
        return np.full(np.shape(images), np.nan)
    after = run.seen.searchsorted(images).clip(1, len(run))
    share = (images - run.seen[after - 1]) / (run.seen[after] - run.seen[after - 1])
    return np.where(share <= 1, run.right[after - 1] + share * (run.right[after] - run.right[after - 1]), np.nan)


class AccuracyChart(Chart):
    heading, unit = "Accuracy", "%"

    def paint(self, canvas: Canvas) -> None:
        scene, columns = self.scene, self.plot_columns(canvas)
        run, focus, runs = scene.run, scene.focus, scene.feed.runs
        # The last entry is the batch in focus, for the legend.
        before, after = run.seen[np.append(columns.first, focus)], run.seen[np.append(columns.stop, focus + 1)]
        if len(runs) > 1:  # single batches of several runs would be a tangle
            smoothing = (columns.right - columns.left) // _SMOOTHING
            before = np.minimum(before, run.seen[(np.append(columns.stop, focus + 1) - smoothing).clip(0)])
        lines = []
        for series, other in enumerate(runs):
            values = 100 * (right_by(other, after) - right_by(other, before)) / (after - before)
            name = clipped(other.name, 20) if len(runs) > 1 else "batch"
            lines.append(Line(name, values[:-1], values[:-1], series, percent(values[-1])))
        if len(runs) == 1:
            mean = 100 * right_by(run, after) / after
            lines.append(Line("running mean", mean[:-1], mean[:-1], 1, percent(mean[-1])))
            if "raw_accuracy" in run.present:
                raw = np.cumsum(run["raw_accuracy"] * np.diff(run.seen))[np.append(columns.stop - 1, focus)] / after
                lines.append(Line("unfiltered", raw[:-1], raw[:-1], 2, percent(raw[-1])))
        self.draw(canvas, lines, (0, 100))


class LeadChart(Chart):
    """With one run, its running accuracy. With more, each one's, so that the better method is the higher line."""

    heading, unit = "Running mean", "%"

    def paint(self, canvas: Canvas) -> None:
        scene = self.scene
        after = scene.run.seen[np.append(self.plot_columns(canvas).stop, scene.focus + 1)]
        means = [(run, 100 * right_by(run, after) / after) for run in scene.feed.runs]
        lines = [
            Line(clipped(run.name, 20), mean[:-1], mean[:-1], series, percent(mean[-1]))
            for series, (run, mean) in enumerate(means)
        ]
        self.draw(canvas, lines)


class SignalChart(Chart):
    def line(self, canvas: Canvas, label: str, signal: str, series: int) -> Line:
        values = self.scene.run[signal]
        return Line(label, *self.plot_columns(canvas).envelope(values), series, number(values[self.scene.focus]))


class LossChart(SignalChart):
    heading = "Loss"

    def paint(self, canvas: Canvas) -> None:
        if "da_loss" in self.scene.run.present:
            signals = ("", "da_loss", 0), ("short", "short_avg", 2), ("long", "long_avg", 1)
            self.draw(canvas, [self.line(canvas, *signal) for signal in signals], heading="DA loss")
        else:
            self.nothing(canvas, f"{self.scene.run.name} has reported no loss.")


class OwnChart(Chart):
    """One of the signals of a method other than DA-TTA."""

    def __init__(self, scene: Scene, heading: str, values: Floats) -> None:
        super().__init__(scene)
        self.heading, self._values = heading, values

    def paint(self, canvas: Canvas) -> None:
        # Methods with a memory report a loss only on the batches that bring an update. Hold it until the next.
        known = np.flatnonzero(~np.isnan(self._values))
        held = self._values[np.repeat(np.append(0, known), np.diff(known, prepend=0, append=len(self._values)))]
        self.draw(canvas, [Line("", *self.plot_columns(canvas).envelope(held), 0, number(held[self.scene.focus]))])


class ConfidenceChart(SignalChart):
    """The mean top probability. Without labels it takes the place of the accuracy."""

    heading = "Confidence"

    def paint(self, canvas: Canvas) -> None:
        scene, lines = self.scene, [self.line(canvas, "", "confidence", 0)]
        if not scene.labelled and len(scene.feed.runs) > 1:
            images, lines = scene.run.seen[np.append(self.plot_columns(canvas).first, scene.focus)], []
            for series, run in enumerate(scene.feed.runs):
                values = np.append(run["confidence"], np.nan)[run.seen.searchsorted(images, "right") - 1]
                lines.append(Line(clipped(run.name, 20), values[:-1], values[:-1], series, number(values[-1])))
        self.draw(canvas, lines)


class RatioChart(SignalChart):
    """What the detector decides on."""

    heading = "Short ÷ long"

    def paint(self, canvas: Canvas) -> None:
        scene, run = self.scene, self.scene.run
        lines = [self.line(canvas, "", "distance" if run.robust else "ratio", 2)]
        if not run.detects:
            x = self.draw(canvas, lines)
            canvas.write_fitting(x, 0, [[Span("detector off", canvas.palette.dim)]])
            return
        tau = run.tau(self.plot_columns(canvas).first)
        # A shift can be ten times the threshold, and what matters is how near the other batches come to it.
        scale, heading = ((0, np.ceil(2 * np.nanmax(tau, initial=0.5))), "Distance") if run.robust else (None, "")
        x = self.draw(canvas, [*lines, Line(f"τ {run.tau(scene.focus):.4g}", tau, tau, 3)], scale, heading)
        columns = self.columns()
        blind = 2 * columns.reduce(np.add, run.blind.astype(np.int32)) > columns.stop - columns.first
        if canvas.height > 1:
            canvas.rule(
                self.indent + np.flatnonzero(blind), canvas.height - 1, canvas.height, "░", canvas.palette.faint
            )
        notes = [Span("░ warm-up", canvas.palette.dim)], [Span(f"{RESET} reset", canvas.palette.red)]
        canvas.write_fitting(x, 0, notes)


class DistinctChart(Chart):
    """A method that collapses predicts ever fewer classes, whatever the stream holds."""

    heading = "Classes in a batch"

    def paint(self, canvas: Canvas) -> None:
        run = self.scene.run
        batches = np.append(self.plot_columns(canvas).first, self.scene.focus)
        sizes = run.seen[batches + 1] - run.seen[batches]
        images = run.seen[batches, None] + np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
        lines = []
        for series, name, classes in [(0, "true", run.labels), (1, "predicted", run.predictions)][not run.labelled :]:
            distinct = 1.0 + np.count_nonzero(np.diff(np.sort(classes[images])), axis=1)
            lines.append(Line(name, distinct[:-1], distinct[:-1], series, f"{distinct[-1]:.0f}"))
        self.draw(canvas, lines, (0, max(line.high.max(initial=1) for line in lines)))
