"""A detector's scorecard, averaged over the seeds of a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from datta_engine.comparison.runs import Run
from datta_engine.record.scorecard import patience_of, score_detector


@dataclass(frozen=True)
class Resets:
    """Means of a run. Where the true boundaries are not known, there is only the `count`."""

    count: float
    shifts: float | None = None
    found: float | None = None
    false_alarms: float | None = None
    delay: float | None = None
    """In batches, over all the shifts that were found."""


def score_resets(runs: Sequence[Run]) -> Resets:
    count = fmean(len(run.summary.resets) for run in runs)
    if not all(run.history.boundaries_known and run.history.whole for run in runs):
        return Resets(count)
    cards = [
        score_detector(run.history.shifts, sorted(run.summary.resets), run.history.batches, patience_of(run.config))
        for run in runs
    ]
    delays = [delay for card in cards for delay in card.delays]
    return Resets(
        count,
        fmean(len(card.shifts) for card in cards),
        len(delays) / len(cards),
        fmean(card.false_alarms for card in cards),
        fmean(delays) if delays else None,
    )
