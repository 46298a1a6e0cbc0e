"""Normalization layers that stand in for BatchNorm, and the surgery that puts them into any model."""

import copy
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm as BatchNorm

from datta_engine.core.errors import InputError

BATCH_NORMS = (BatchNorm,)
SPATIAL_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
"""The layers that DA-TTA adapts. BatchNorm1d has no positions to take an image's statistics over."""


class Norm(nn.Module):
    """A BatchNorm layer's weights and source statistics. Subclasses decide what to normalize by."""

    source_mean: Tensor | None
    source_var: Tensor | None

    def __init__(self, layer: BatchNorm) -> None:
        super().__init__()
        self.name = ""
        self.eps, self.channels = layer.eps, layer.num_features
        self.weight: nn.Parameter | None = layer.weight
        self.bias: nn.Parameter | None = layer.bias
        self.register_buffer("source_mean", layer.running_mean)
        self.register_buffer("source_var", layer.running_var)
        self.after = _rest_of(layer)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.after(self.normalize(x))
        return y

    def normalize(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.source_mean, self.source_var, self.weight, self.bias, eps=self.eps)

    def scale_and_shift(self) -> tuple[Tensor | float, Tensor | float]:
        """γ and β, or 1 and 0 for a layer without them."""
        return 1.0 if self.weight is None else self.weight, 0.0 if self.bias is None else self.bias


class BatchStatisticsNorm(Norm):
    def normalize(self, x: Tensor) -> Tensor:
        if x.numel() == self.channels and self.source_mean is not None:  # one value a channel has no variance
            return super().normalize(x)
        return F.batch_norm(x, None, None, self.weight, self.bias, training=True, eps=self.eps)


class Moments(NamedTuple):
    """The spatial mean and biased variance of a layer's output, each shaped (images, channels)."""

    layer: Norm
    mean: Tensor
    var: Tensor
    positions: int


class MixedNorm(Norm):
    """DA-TTA's layer. It normalizes by a fixed mix of the source's statistics and the first batch's."""

    def __init__(self, layer: BatchNorm, alpha: float, moments: list[Moments]) -> None:
        """Each call appends its output's moments to `moments`, which the layers of a model share."""
        super().__init__(layer)
        self.alpha, self.moments = alpha, moments
        self.mixed: tuple[Tensor, Tensor] | None = None
        """The mean and variance in use. When unset, the next batch sets them."""

    def normalize(self, x: Tensor) -> Tensor:
        if self.mixed is None:
            self.mixed = self._mix(x.detach().float())
        y = F.batch_norm(x, *self.mixed, *self.affine(*self.mixed), eps=self.eps)
        # A copy, because an in-place ReLU or `+=` further on would overwrite what the gradient needs.
        values = y.to(torch.float32, copy=True).reshape(len(y), self.channels, -1)
        mean = values.mean(2)
        self.moments.append(Moments(self, mean, (values - mean[..., None]).square().mean(2), values.shape[2]))
        return y

    def affine(self, mean: Tensor, var: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """The scale and shift that follow the normalization by these statistics."""
        return self.weight, self.bias

    def _mix(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 6 and 7. The batch's spread is taken about the mixed mean."""
        batch_var, batch_mean = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0)
        if self.source_mean is None or self.source_var is None:
            return batch_mean, batch_var
        mean = self.alpha * self.source_mean + (1 - self.alpha) * batch_mean
        return mean, self.alpha * self.source_var + (1 - self.alpha) * (batch_var + (batch_mean - mean) ** 2)


def _rest_of(layer: BatchNorm) -> nn.Module:
    """What a subclass of BatchNorm does after normalizing, such as the activation in timm's `BatchNormAct2d`."""
    if type(layer).forward in (BatchNorm.forward, nn.SyncBatchNorm.forward):
        return nn.Identity()
    if type(layer).__module__.startswith("timm.") and isinstance(act := getattr(layer, "act", None), nn.Module):
        return act
    neutral = copy.deepcopy(layer)
    neutral.weight = neutral.bias = None  # type: ignore[assignment]
    if neutral.running_mean is not None and neutral.running_var is not None:
        neutral.running_mean.zero_()
        neutral.running_var.fill_(1 - layer.eps)
    return neutral


AnyNorm = TypeVar("AnyNorm", bound=Norm)


def replace_norms(
    model: nn.Module, kinds: tuple[type[BatchNorm], ...], make: Callable[[BatchNorm], AnyNorm]
) -> list[AnyNorm]:
    """Replace the model's layers of these kinds, and return the new ones. A shared layer stays shared."""
    made = {layer: make(layer) for name, layer in model.named_modules() if name and isinstance(layer, kinds)}
    if not made:
        raise InputError(
            f"The model has no {'BatchNorm2d' if kinds == SPATIAL_NORMS else 'BatchNorm'} layer for this method "
            "to adapt. Choose a BatchNorm model, such as a ResNet, or the method source."
        )
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        if isinstance(layer, kinds) and layer in made:
            made[layer].name = made[layer].name or name
            model.set_submodule(name, made[layer])
    return list(made.values())


def affine_parameters(model: nn.Module, kinds: tuple[type[nn.Module], ...]) -> list[nn.Parameter]:
    """The scales and shifts of the layers of these kinds."""
    layers = (layer for layer in model.modules() if isinstance(layer, kinds))
    return list(dict.fromkeys(parameter for layer in layers for parameter in layer.parameters(recurse=False)))


def use_batch_statistics(model: nn.Module) -> list[nn.Parameter]:
    """Put any BatchNorm layers on batch statistics. Returns the scales and shifts of all normalization layers."""
    stateless = nn.GroupNorm, nn.LayerNorm
    layers = list(model.modules())
    if any(isinstance(layer, BatchNorm) for layer in layers) or not any(isinstance(x, stateless) for x in layers):
        replace_norms(model, BATCH_NORMS, BatchStatisticsNorm)  # refuses a model with no normalization at all
    return affine_parameters(model, (BatchStatisticsNorm, *stateless))


def observed_copy(model: nn.Module) -> tuple[nn.Module, list[Moments]]:
    """A copy that computes what `model` does, and the list to which it appends its layers' moments."""
    observed, moments = copy.deepcopy(model).eval(), list[Moments]()
    replace_norms(observed, SPATIAL_NORMS, lambda layer: MixedNorm(layer, 1, moments))
    return observed, moments


@torch.no_grad()
def forward_order(model: nn.Module, example: Tensor) -> list[Norm]:
    """Copies of the layers that DA-TTA adapts, as one pass calls them. A layer may be called twice, or never."""
    observed, moments = observed_copy(model)
    observed(example)
    return [call.layer for call in moments]
