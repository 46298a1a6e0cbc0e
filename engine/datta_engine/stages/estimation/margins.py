"""Sums up the judged images as an `Estimate`, with margins for the sample's size and for the estimate's own misses."""

import math

import numpy as np
from numpy.typing import NDArray

from datta_engine.record.events import Estimate
from datta_engine.record.verdicts import verdict_of
from datta_engine.stages.estimation.accuracy import Chances
from datta_engine.stages.estimation.evidence import Floats

_STANDARD_ERRORS = 1.3
_ERROR_MISS, _GAIN_MISS = 8.0, 1.5
"""The part of each margin, in points, that more probes cannot remove."""
_MANY_GAIN_MISS = 12.0
"""With 1,000 classes the gain's margin has a further part: this many points if the two models never agree."""


def estimate_from(chances: Chances, weights: Floats, repeats: NDArray[np.bool_]) -> Estimate:
    """Return the estimate over the judged images with these weights. The caller fills in its `images`."""
    adapted, source = chances.adapted, chances.source
    error, spread = weighted_mean(1 - adapted, adapted * (1 - adapted), weights, repeats)
    source_error, source_spread = weighted_mean(1 - source, source * (1 - source), weights, repeats)
    _, gain_spread = gain_of(chances, weights, repeats)
    margins = [math.hypot(_STANDARD_ERRORS * each, _ERROR_MISS) for each in (spread, source_spread)]
    disagreement = float(np.average(~chances.agree, weights=weights))
    gain_margin = math.hypot(_STANDARD_ERRORS * gain_spread, _GAIN_MISS, _MANY_GAIN_MISS * chances.many * disagreement)
    error, source_error, margin, source_margin, gain_margin = (
        round(figure, 2) for figure in (error, source_error, *margins, gain_margin)
    )
    verdict = verdict_of(source_error - error, gain_margin)
    return Estimate(error, source_error, margin, source_margin, gain_margin, verdict, 0)


def gain_of(chances: Chances, weights: Floats, repeats: NDArray[np.bool_]) -> tuple[float, float]:
    """Return what adapting gains, and the standard error of that, in points."""
    gains = chances.adapted - chances.source
    doubts = np.where(chances.agree, 0, chances.adapted + chances.source - gains**2)
    return weighted_mean(gains, doubts, weights, repeats)


def weighted_mean(values: Floats, doubts: Floats, weights: Floats, repeats: NDArray[np.bool_]) -> tuple[float, float]:
    """Return the mean of some shares and its standard error, in percent.

    `doubts` is the variance of each image's true value around its estimated one. Over different images that averages
    out. Over the frames of one scene it does not, since the model is right about all of them or none.
    """
    weights, scenes = weights / weights.sum(), np.cumsum(~repeats)
    mean = weights @ values
    sampling = np.bincount(scenes, weights * (values - mean)) ** 2
    shared = np.bincount(scenes, weights * np.sqrt(doubts)) ** 2 - np.bincount(scenes, weights**2 * doubts)
    return 100 * float(mean), 100 * math.sqrt(max(sampling.sum() + shared.sum(), 0))
