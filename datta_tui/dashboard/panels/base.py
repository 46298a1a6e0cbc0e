"""The widget that every panel is: it paints a canvas, and Textual redraws only the cells that changed."""

from typing import Protocol, cast

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from datta_tui.dashboard.canvas import BOLD, Canvas, Span
from datta_tui.dashboard.scene import Scene


class _HasScene(Protocol):
    scene: Scene


class Panel(Widget):
    needs_batches = True
    """Whether there is nothing to paint before the first batch."""
    heading = ""

    _canvas: Canvas | None = None

    @property
    def scene(self) -> Scene:
        return cast(_HasScene, self.app).scene

    def paint(self, canvas: Canvas) -> None:
        raise NotImplementedError

    def title(self, canvas: Canvas, *notes: list[Span], heading: str = "") -> int:
        """Write the heading on the first line, and after it as many of the notes as fit."""
        x = canvas.write(0, 0, heading or self.heading, canvas.palette.text | BOLD)
        return canvas.write_fitting(x + 2, 0, notes)

    def nothing(self, canvas: Canvas, reason: str) -> None:
        self.title(canvas)
        canvas.write(0, 1, reason, canvas.palette.dim)

    def forget(self) -> None:
        """Drop the canvas, so that it is painted afresh if and when Textual asks for it."""
        self._canvas = None

    def repaint(self) -> None:
        before, self._canvas = self._canvas, None
        if not self.is_on_screen:
            return
        if before is None:
            self.refresh()
        elif changes := self._painted().changes_from(before):
            self.refresh(*changes)

    def _painted(self) -> Canvas:
        width, height = self.size
        if self._canvas is None or (self._canvas.width, self._canvas.height) != (width, height):
            self._canvas = canvas = Canvas(width, height, self.scene.look)
            if self.needs_batches and not self.scene.count:
                self.title(canvas)
            elif width and height:
                self.paint(canvas)
        return self._canvas

    def render_lines(self, crop: Region) -> list[Strip]:
        # Panels have no border or padding, and going round Textual's styling of each line halves a frame's cost.
        return self._painted().strips(crop)
