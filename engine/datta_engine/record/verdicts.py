"""Turns the estimates in a run's batches into a verdict for each domain, and for the whole run."""

from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from datta_engine.record.events import Batch, Estimate, Verdict

FARTHEST_PROBE = 4096
"""A probe reports no image that lies further back in the stream than this."""


def verdict_of(gain: float, margin: float) -> Verdict:
    """Return the verdict for an estimated `gain`: the unadapted model's error less the adapted one's."""
    return "helps" if gain > margin else "harms" if gain < -margin else "unclear"


def _figures(estimate: Estimate) -> tuple[float, ...]:
    return estimate.error, estimate.source_error, estimate.margin, estimate.source_margin, estimate.gain_margin


def combined(estimates: list[Estimate]) -> Estimate | None:
    """Return the mean of several domains' estimates. The margins do not shrink, since the misses share a cause."""
    if not estimates:
        return None
    error, source_error, margin, source_margin, gain_margin = map(fmean, zip(*map(_figures, estimates), strict=True))
    verdict, images = verdict_of(source_error - error, gain_margin), sum(each.images for each in estimates)
    return Estimate(error, source_error, margin, source_margin, gain_margin, verdict, images)


@dataclass
class EstimateScore:
    """One domain's estimate so far."""

    images: int = 0
    sums: list[float] = field(default_factory=lambda: [0.0] * 5)
    """Of each figure in an `Estimate`, over the images."""
    probed: int = 0
    source_wrong: int = 0
    """With `probed`, the labelled images that probes gave to the unadapted model, and its mistakes on them."""

    def add(self, estimate: Estimate, images: int) -> None:
        """Count a batch. An estimate that covers exactly the domain so far replaces the earlier ones."""
        self.images += images
        if estimate.images == self.images:
            self.sums, images = [0.0] * len(self.sums), self.images
        self.sums = [total + images * figure for total, figure in zip(self.sums, _figures(estimate), strict=True)]

    @property
    def mean(self) -> Estimate | None:
        if not self.images:
            return None
        error, source_error, margin, source_margin, gain_margin = (total / self.images for total in self.sums)
        verdict = verdict_of(source_error - error, gain_margin)
        return Estimate(error, source_error, margin, source_margin, gain_margin, verdict, self.images)

    @property
    def source_error(self) -> float | None:
        return 100 * self.source_wrong / self.probed if self.probed else None


class ProbeCheck:
    """Remembers the latest labels, and scores the unadapted model's answers in each probe against them."""

    def __init__(self) -> None:
        self._labels: deque[tuple[int, EstimateScore] | None] = deque(maxlen=FARTHEST_PROBE)
        """Newest first, each with the score of its domain."""

    def add(self, batch: Batch, score: EstimateScore) -> None:
        labelled = [(label, score) for label in batch.labels or ()]
        self._labels.extendleft(labelled or [None] * len(batch.predictions))
        if not batch.probe:
            return
        for back, prediction in zip(batch.probe.back, batch.probe.predictions, strict=True):
            if 0 <= back < len(self._labels) and (known := self._labels[back]):
                label, of_domain = known
                of_domain.probed += 1
                of_domain.source_wrong += label != prediction
