"""Writes an adapted model's weights and statistics into a plain copy of the original architecture."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from datta_engine.nn.layers import BATCH_NORMS


class NoPlainForm(Exception):
    """The method computes what the original architecture cannot. The text says what, as a clause."""


class FixedNorm(NamedTuple):
    """The four vectors of a BatchNorm layer in inference mode, under the layer's own names for them."""

    running_mean: Tensor | None
    running_var: Tensor | None
    weight: Tensor | None
    bias: Tensor | None


def fold(adapted: nn.Module, plain: nn.Module) -> None:
    """Give `plain` the tensors of `adapted`, which began as a copy of it.

    A layer that stands in for BatchNorm takes part through `fixed()`, which returns the `FixedNorm` that it equals.
    """
    for name, layer in plain.named_modules():
        try:
            twin = adapted.get_submodule(name)
        except AttributeError:  # the activation inside a replaced norm layer, say. The caller checks the result.
            continue
        if type(twin) is type(layer):
            _copy(dict(twin.named_parameters(recurse=False)) | dict(twin.named_buffers(recurse=False)), layer, name)
        elif isinstance(layer, BATCH_NORMS):
            if not hasattr(twin, "fixed"):
                raise NoPlainForm("it normalizes by the statistics of the batch or image in hand")
            fold_norm(twin.fixed(), plain, name)  # type: ignore[operator]


def fold_norm(norm: FixedNorm, plain: nn.Module, name: str) -> None:
    """Make the BatchNorm layer `name` of `plain` compute what `norm` does."""
    _copy(norm._asdict(), plain.get_submodule(name), name)


@torch.no_grad()
def _copy(tensors: dict[str, Tensor | None], layer: nn.Module, name: str) -> None:
    for key, values in tensors.items():
        place = getattr(layer, key, None)
        if values is not None:
            if place is None or place.shape != values.shape:
                raise NoPlainForm(f"the model's layer {name} has no place for its {key}")
            place.copy_(values)
