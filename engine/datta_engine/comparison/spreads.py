"""Means over seeds, and paired differences."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, stdev


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None
    """The sample standard deviation. It needs two seeds."""


@dataclass(frozen=True)
class Difference:
    mean: float
    pairs: int
    low: float | None
    high: float | None
    """With `low`, the 95% t interval. It needs two pairs."""


def spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    return Spread(fmean(known), stdev(known) if len(known) > 1 else None) if known else None


def paired(ours: Mapping[int, float], theirs: Mapping[int, float]) -> Difference | None:
    """Return ours minus theirs, over the seeds that both have."""
    gaps = [value - theirs[seed] for seed, value in ours.items() if seed in theirs]
    if len(gaps) < 2:
        return Difference(gaps[0], 1, None, None) if gaps else None
    from scipy.special import stdtrit

    mean, margin = fmean(gaps), float(stdtrit(len(gaps) - 1, 0.975)) * stdev(gaps) / math.sqrt(len(gaps))
    return Difference(mean, len(gaps), mean - margin, mean + margin)
