"""Which panels each view has, and how they share the screen."""

from datta_tui.dashboard.layout import Slot, Split, columns, rows
from datta_tui.dashboard.panels.about import About
from datta_tui.dashboard.panels.bars import KeyBar, StatusBar, ViewBar, WarningBar
from datta_tui.dashboard.panels.charts import (
    AccuracyChart,
    ConfidenceChart,
    DistinctChart,
    LeadChart,
    LossChart,
    OwnChart,
    RatioChart,
)
from datta_tui.dashboard.panels.classes import ClassHistogram, ClassStream, MostPredicted, PredictedStream
from datta_tui.dashboard.panels.detector import DetectorScore
from datta_tui.dashboard.panels.domains import DomainTable
from datta_tui.dashboard.panels.inspector import BatchFacts, Confusions, Pictures
from datta_tui.dashboard.panels.layers import LayerMap
from datta_tui.dashboard.panels.timeline import TimeAxis
from datta_tui.dashboard.scene import Scene


def screen(scene: Scene, width: int, height: int) -> Split:
    warning = WarningBar(scene)
    return rows(
        Slot(StatusBar(scene), 2),
        Slot(ViewBar(scene), 1),
        Slot(warning, 1) if warning.message else None,
        _view(scene, width, height),
        Slot(KeyBar(scene), 1),
    )


def _view(s: Scene, width: int, height: int) -> Split:
    wide, tall, vast = width >= 120, height >= 40, height >= 54
    side, gap = (46, 2) if wide else (28, 1)
    axis = Slot(TimeAxis(s), 2)
    quality = AccuracyChart(s) if s.labelled else ConfidenceChart(s)
    own = [OwnChart(s, *signal) for signal in s.run.own.items()] if s.count else []
    loss = own[0] if own else LossChart(s)
    spare = own[1] if own[1:] else ConfidenceChart(s) if s.labelled else None
    detector = RatioChart(s) if not s.count or s.run.robust or "ratio" in s.run.present else spare
    streams = [ClassStream(s), PredictedStream(s)][not s.labelled :]
    match s.view:
        case "overview":
            layers = LayerMap(s) if tall and s.feed.runs and s.run.layers else None
            charts = rows(quality, loss, detector, layers, Slot(streams[0], 6), axis)
            domains = Slot(DomainTable(s), min(18, height - 23) if tall else None)
            histogram = Slot(ClassHistogram(s), None if tall else 7)
            facts = rows(domains, Slot(BatchFacts(s), 9) if tall else None, histogram)
            return rows(columns(charts, Slot(facts, side), gap=gap), Slot(Pictures(s), 11) if vast else None)
        case "batch":
            context = rows(quality, loss if vast else None, axis) if tall else None
            classes = [Confusions(s), ClassHistogram(s) if wide else None] if s.labelled else [ClassHistogram(s)]
            facts = columns(BatchFacts(s), *classes)
            return rows(context, Slot(facts, 12 if tall else None), Slot(Pictures(s), 15 if vast else 11))
        case "layers" if own:
            return rows(*own[: max((height - 6) // 4, 1)], axis)
        case "layers":
            return rows(LossChart(s), Slot(LayerMap(s), share=3), axis)
        case "detector":
            return rows(loss, detector, axis, Slot(DetectorScore(s), min(height // 3, 17)))
        case "stream":
            maps = [Slot(panel, max(3 * (height - 6) // (4 * len(streams)), 0)) for panel in streams]
            charts = rows(*maps, DistinctChart(s), axis)
            return columns(charts, Slot(rows(MostPredicted(s), ClassHistogram(s) if tall else None), side), gap=gap)
        case "compare":
            table = Slot(DomainTable(s), max(2 * width // 5, min(42, width)))
            return columns(rows(quality, LeadChart(s) if s.labelled else None, axis), table, gap=gap)
    return rows(About(s))
