"""Test-time batch normalization: each layer normalizes by the statistics of the batch. Nothing is trained."""

from torch import Tensor

from datta_engine.methods.base import Method
from datta_engine.nn.layers import BATCH_NORMS, BatchStatisticsNorm, replace_norms
from datta_engine.nn.step import Step


class TTBN(Method):
    def configure(self) -> None:
        replace_norms(self.model, BATCH_NORMS, BatchStatisticsNorm)

    def adapt(self, images: Tensor) -> Step:
        return Step.of(self.forward(images))

    def reset(self) -> None:
        """It keeps no state."""
