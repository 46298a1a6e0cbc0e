"""DA-TTA's normalization layer, which also measures each image's feature statistics."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm as BatchNorm

from datta_engine.nn.folding import FixedNorm
from datta_engine.nn.layers import SPATIAL_NORMS, Norm
from datta_engine.nn.network import Network
from datta_engine.nn.observers import Moments, Observed, observe
from datta_engine.nn.state import Stateful


class MixedNorm(Norm, Stateful):
    """DA-TTA's layer. It normalizes by a fixed mix of the source's statistics and the first batch's."""

    saved = {"mixed": "mixed"}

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
        """Return the scale and shift that follow the normalization by these statistics."""
        return self.weight, self.bias

    def fixed(self) -> FixedNorm:
        if self.mixed is None:  # nothing has been learned since the last reset
            return FixedNorm(self.source_mean, self.source_var, self.weight, self.bias)
        return FixedNorm(*self.mixed, *self.affine(*self.mixed))

    def _mix(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 6 and 7. The batch's spread is taken about the mixed mean."""
        batch_var, batch_mean = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0)
        if self.source_mean is None or self.source_var is None:
            return batch_mean, batch_var
        mean = self.alpha * self.source_mean + (1 - self.alpha) * batch_mean
        return mean, self.alpha * self.source_var + (1 - self.alpha) * (batch_var + (batch_mean - mean) ** 2)


def observed_copy(network: Network, example: Tensor) -> tuple[Network, list[Moments]]:
    """Return a copy that computes what `network` does, and the list to which it appends its layers' moments."""
    network.survey(example[:2])  # or the first call would make it, from a copy with our hooks and layers in it
    observed, moments = network.frozen_copy(), list[Moments]()
    observed.module.eval()
    if not observed.replace_norms(SPATIAL_NORMS, lambda layer: MixedNorm(layer, 1, moments)):
        observe(observed, example, moments)
    return observed, moments


@torch.no_grad()
def forward_order(network: Network, example: Tensor) -> list[Observed]:
    """Return copies of the layers that DA-TTA adapts, one for each call in a pass, in the order of the calls."""
    observed, moments = observed_copy(network, example)
    observed(example)
    return [call.layer for call in moments]
