"""Which panels each view has. app.tcss gives them their sizes."""

from collections.abc import Iterator

from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from datta_tui.dashboard.panels.about import About
from datta_tui.dashboard.panels.charts import AccuracyChart, DistinctChart, LeadChart, LossChart, RatioChart
from datta_tui.dashboard.panels.classes import ClassHistogram, ClassStream, MostPredicted
from datta_tui.dashboard.panels.detector import DetectorScore
from datta_tui.dashboard.panels.domains import DomainTable
from datta_tui.dashboard.panels.inspector import BatchFacts, Confusions, Pictures
from datta_tui.dashboard.panels.layers import LayerMap
from datta_tui.dashboard.panels.timeline import TimeAxis


def views() -> Iterator[Widget]:
    """A panel of the class `roomy` appears in a tall terminal only, and one of the class `extra` in a wide one."""
    yield Vertical(
        Horizontal(
            Vertical(AccuracyChart(), LossChart(), RatioChart(), LayerMap(classes="roomy"), ClassStream(), TimeAxis()),
            Vertical(DomainTable(), BatchFacts(classes="roomy"), ClassHistogram(), classes="side"),
        ),
        Pictures(classes="vast"),
        id="overview",
    )
    yield Vertical(
        AccuracyChart(classes="roomy"),
        TimeAxis(classes="roomy"),
        Horizontal(BatchFacts(), Confusions(), ClassHistogram(classes="extra")),
        Pictures(),
        id="batch",
    )
    yield Vertical(LossChart(), LayerMap(), TimeAxis(), id="layers")
    yield Vertical(LossChart(), RatioChart(), TimeAxis(), DetectorScore(), id="detector")
    yield Horizontal(
        Vertical(ClassStream(), ClassStream(predicted=True), DistinctChart(), TimeAxis()),
        Vertical(MostPredicted(), ClassHistogram(classes="roomy"), classes="side"),
        id="stream",
    )
    yield Horizontal(Vertical(AccuracyChart(), LeadChart(), TimeAxis()), DomainTable(classes="side"), id="compare")
    yield Vertical(About(), id="run")
