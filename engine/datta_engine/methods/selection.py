"""For the methods that learn from only some of a batch's images."""

import math

from torch import Tensor

from datta_engine.methods.base import Method
from datta_engine.nn.step import Step


def entropy_limit(method: Method, logits: Tensor) -> float:
    """E₀, below which a prediction counts as reliable: a share of ln K, for the data set's K classes."""
    coarser = method.context.class_of_output
    return method.settings.entropy_margin * math.log(logits.shape[1] if coarser is None else int(coarser.max()))


def mean_over(values: Tensor, kept: Tensor) -> Tensor:
    """The mean of the kept values, or 0 if there is none. Any value that is not finite shows, kept or not."""
    return (values * kept).sum() / kept.sum().clamp(min=1)


def kept_any(step: Step) -> bool:
    """Whether the step's `kept_share` is above 0. If not, its `loss` is dropped, so as not to chart a perfect 0."""
    if not step.signals["kept_share"]:
        del step.signals["loss"]
    return "loss" in step.signals
