"""A detector's scorecard, averaged over the seeds of a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from datta_engine.comparison.runs import Run
from datta_engine.comparison.variants import preset
from datta_engine.core.errors import InputError
from datta_engine.record.scorecard import Scorecard, patience_of, score_detector
from datta_engine.record.tally import Tally


@dataclass(frozen=True)
class Resets:
    shifts: float
    found: float
    false_alarms: float
    delay: float | None
    """In batches, over all the shifts that were found."""


def score_resets(runs: Sequence[Run]) -> Resets:
    cards = [_scorecard(run) for run in runs]
    delays = [delay for card in cards for delay in card.delays]
    return Resets(
        fmean(len(card.shifts) for card in cards),
        len(delays) / len(cards),
        fmean(card.false_alarms for card in cards),
        fmean(delays) if delays else None,
    )


def _scorecard(run: Run) -> Scorecard:
    tally = Tally()
    for event in run.events():
        tally.add(event)
    if tally.end is None:
        raise InputError(f"The events of {run.directory} are cut short. Copy the run again.")
    patience = patience_of(preset(run) | run.config)
    return score_detector(tally.shifts, sorted(run.summary.resets), tally.batches, patience)
