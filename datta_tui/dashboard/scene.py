"""Everything that a panel may look at."""

from dataclasses import dataclass, field

from datta_engine.record.protocol import protocol_differences
from datta_tui.dashboard.feed import Feed
from datta_tui.dashboard.history import History
from datta_tui.dashboard.look import Look
from datta_tui.dashboard.plot import Columns
from datta_tui.dashboard.viewport import Viewport


@dataclass
class Scene:
    feed: Feed
    look: Look = field(default_factory=Look)
    viewport: Viewport = field(default_factory=Viewport)
    view: str = "overview"
    relative_layers: bool = False
    """Colour each layer's loss against its own range, rather than all against one."""

    @property
    def run(self) -> History:
        return self.feed.runs[0]

    @property
    def labelled(self) -> bool:
        return not self.feed.runs or self.run.labelled

    @property
    def count(self) -> int:
        return self.feed.count

    @property
    def focus(self) -> int:
        return self.viewport.focus(self.count)

    def columns(self, width: int) -> Columns:
        return Columns(*self.viewport.window(self.count), max(width, 0), self.count)

    def warnings(self) -> list[str]:
        """Why the runs' scores should not be set side by side as they are."""
        runs = self.feed.runs
        differences = protocol_differences([run.config for run in runs])
        steered = [f"{run.name} was steered by hand." for run in runs if run.tally.steers and len(runs) > 1]
        return [f"The protocols differ: {'; '.join(differences)}."] * bool(differences) + steered
