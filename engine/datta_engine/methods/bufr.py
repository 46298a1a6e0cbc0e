"""BUFR's online form, Feature Restoration (Eastwood et al., ICLR 2022): each unit regains its source histogram.

The units are the classifier's inputs and the logits. Everything below the classifier is trained, on batch statistics,
to lower the symmetric KL divergence between a unit's soft histogram over the batch and that over the source images.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from datta_engine.core.errors import InputError
from datta_engine.methods.base import Method
from datta_engine.nn.step import Step
from datta_engine.nn.trainer import Trainer
from datta_engine.spec.methods.bufr import BUFRSettings

INNER_BINS = 8
"""They span a unit's range on the source images. One more lies beyond each end."""


@dataclass
class Histograms:
    """A soft histogram for each unit of a vector, over the source images. A unit that is constant is left out."""

    units: Tensor
    low: Tensor
    span: Tensor
    temperature: float
    source: Tensor
    """Shaped (units, bins). Each row sums to 1."""

    @classmethod
    def spanning(cls, extremes: Tensor, temperature: float) -> "Histograms":
        """Return empty histograms that span the range of each column."""
        low, high = extremes.aminmax(dim=0)
        units = ((high > low) & (high - low).isfinite()).nonzero()[:, 0]
        if not len(units):
            raise InputError(
                "BUFR needs source images on which the model's features and logits are finite and vary. "
                "Give it more of them, and check their values."
            )
        return cls(
            units, low[units], (high - low)[units] + 1e-8, temperature, low.new_zeros(len(units), INNER_BINS + 2)
        )

    def counts(self, values: Tensor) -> Tensor:
        """Return how many of the rows fall softly into each bin of each unit."""
        position = (values[:, self.units] - self.low) / self.span
        bins = torch.arange(INNER_BINS + 2, device=values.device)
        edges_below = bins * (bins - 1) / (2 * INNER_BINS)  # their sum: the edges are 0, 1/8, ... 1
        return ((position[..., None] * bins - edges_below) / self.temperature).softmax(2).sum(0)

    def divergence(self, values: Tensor) -> Tensor:
        """Return the units' mean symmetric KL divergence from the source, in base 10."""
        batch = self.counts(values) / len(values)
        terms = (self.source - batch) * ((self.source + 1e-8).log() - (batch + 1e-8).log())
        return terms.sum(1).mean() / math.log(10)


class BUFR(Method):
    settings: BUFRSettings
    saved = {"model": "model", "trainer": "trainer"}

    @torch.no_grad()
    def prepare(self) -> None:
        extremes: list[Tensor] = []
        for vectors in self._source_pass("Finding the range of BUFR's units"):
            rows = map(torch.cat, zip(extremes, vectors, strict=True)) if extremes else vectors
            extremes = [torch.stack(values.aminmax(dim=0)) for values in rows]
        self.histograms = [Histograms.spanning(values, self.settings.bufr_temperature) for values in extremes]
        for vectors in self._source_pass("Measuring BUFR's source histograms"):
            for histograms, values in zip(self.histograms, vectors, strict=True):
                histograms.source += histograms.counts(values) / self.source_data.count

    def _source_pass(self, task: str) -> Iterator[tuple[Tensor, Tensor]]:
        source = self.source_data
        self.context.progress(task, 0, source.count)
        for indices in torch.arange(source.count).split(self.settings.batch_size):
            yield self.network.with_features(source.read(indices))
            self.context.progress(task, int(indices[-1]) + 1, source.count)

    def configure(self) -> None:
        self.network.use_batch_statistics()
        frozen = set(self.network.head.parameters())
        self.trainer = Trainer([weight for weight in self.model.parameters() if weight not in frozen], self.settings)

    def adapt(self, images: Tensor) -> Step:
        features, logits = self.network.with_features(images)
        of_features, of_logits = map(Histograms.divergence, self.histograms, (features, logits))
        loss = of_features + of_logits
        self.trainer.backward(loss)
        step = Step.of(logits, loss=loss, feature_divergence=of_features, logit_divergence=of_logits)
        if step.can_learn_from("loss"):
            self.trainer.update()
        return step

    def reset(self) -> None:
        self.trainer.reset()
