"""What all panels with time across them share: the columns, the marks, the cursor and the mouse."""

import numpy as np

from datta_tui.dashboard.canvas import BOLD, REVERSE, Canvas, clipped
from datta_tui.dashboard.look import RESET, SHIFT, STEER
from datta_tui.dashboard.panels.base import Gesture, Panel
from datta_tui.dashboard.plot import Columns


class TimePanel(Panel):
    @property
    def indent(self) -> int:
        """The width left of the plot. It follows from the panel's width alone, so that stacked plots line up."""
        return 0 if self.width < 20 else 6 if self.width < 60 else 12 if self.width < 180 else 22

    def columns(self, per_cell: int = 1) -> Columns:
        return self.scene.columns((self.width - self.indent) * per_cell)

    def label(self, canvas: Canvas, y: int, text: str, colour: int | None = None) -> None:
        canvas.write_right(self.indent - 1, y, clipped(text, self.indent - 1), colour or canvas.palette.dim)

    def mark(self, canvas: Canvas, solid: bool = False) -> None:
        """Draw shifts and the cursor below the title. A `solid` plot has no blank cells for them to use."""
        scene, columns, palette = self.scene, self.columns(), canvas.palette
        shifts = self.indent + np.unique(columns.of(scene.run.shifts(scene.count)))
        if len(shifts) < columns.width // 2:
            canvas.rule(shifts, 1, canvas.height, SHIFT, palette.dim if solid else palette.faint)
        if scene.viewport.cursor is not None and (column := columns.middle_of(scene.focus)) is not None:
            if solid or not canvas.look.colour:
                canvas.rule(self.indent + column, 1, canvas.height, "│", palette.text, over=solid)
            else:
                canvas.paper[1:, self.indent + column] = palette.cursor

    def action_at(self, x: int, gesture: Gesture) -> str | None:
        first = self.columns().first
        if not len(first):
            return None
        batch = first[min(max(x - self.indent, 0), len(first) - 1)]
        return {"wheel up": f"zoom(0.7, {batch})", "wheel down": f"zoom(1.4, {batch})"}.get(gesture, f"point({batch})")


class TimeAxis(TimePanel):
    """A line of marks, and under it the names of the domains."""

    def paint(self, canvas: Canvas) -> None:
        scene, columns, palette, indent = self.scene, self.columns(), canvas.palette, self.indent
        run, count = scene.run, scene.count
        canvas.write(indent, 0, "─" * columns.width, palette.faint)
        steers = [min(steer.index, count - 1) for steer in run.tally.steers if steer.index <= count]
        for batches, glyph, colour in (
            (run.shifts(count), "┴", palette.text),
            (run.resets(count), RESET, palette.red),
            (steers, STEER, palette.purple),
        ):
            canvas.rule(indent + columns.of(batches), 0, 1, glyph, colour, over=True)
        self.label(canvas, 1, str(columns.left), palette.text)

        begun = [domain for domain in run.tally.begun if domain.first_batch < min(columns.right, count)]
        shown = [domain for domain in begun if domain.first_batch > columns.left]
        shown.insert(0, run.domain_at(columns.left))
        starts = columns.of([max(domain.first_batch, columns.left) for domain in shown]).tolist()
        end = str(min(columns.right, count) - 1)
        column = None if scene.viewport.cursor is None else columns.middle_of(scene.focus)
        tag = "" if column is None else f" {scene.focus} "
        tag_start = max(min((column or 0) - len(tag) // 2, columns.width - len(tag)), 0)
        for domain, start, stop in zip(shown, starts, [*starts[1:], columns.width - len(end) - 1], strict=False):
            if tag and tag_start - len(domain.name) < start < tag_start + len(tag) < stop:
                start = tag_start + len(tag) + 1
            if stop - start > 2:
                canvas.write(indent + start, 1, clipped(domain.name, stop - start - 1), palette.dim)
        if len(columns.first) == columns.width:
            canvas.write_right(canvas.width, 1, end)
        canvas.write(indent + tag_start, 1, tag, palette.text | BOLD | REVERSE)
