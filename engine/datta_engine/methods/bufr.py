"""BUFR's online form, Feature Restoration (Eastwood et al., ICLR 2022): each unit regains its source histogram.

The units are the classifier's inputs and the logits. Everything below the classifier is trained, on batch statistics,
to lower the symmetric KL divergence between a unit's soft histogram over the batch and that over the source images.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from datta_engine.core.errors import InputError
from datta_engine.methods.base import Method
from datta_engine.nn.features import with_features
from datta_engine.nn.layers import BATCH_NORMS, BatchStatisticsNorm, replace_norms
from datta_engine.nn.step import Step
from datta_engine.nn.trainer import Trainer
from datta_engine.spec.settings import MethodSettings

INNER_BINS = 8
"""They span a unit's range on the source images. One more lies beyond each end."""


@dataclass
class Histograms:
    """Of the units of one vector, over the source images. A unit that is constant there is left out."""

    units: Tensor
    low: Tensor
    span: Tensor
    temperature: float
    source: Tensor
    """Shaped (units, bins). Each row sums to 1."""

    @classmethod
    def spanning(cls, extremes: Tensor, temperature: float) -> "Histograms":
        """Empty ones, for the range of each column."""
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
        """How many of the rows fall softly into each bin of each unit."""
        position = (values[:, self.units] - self.low) / self.span
        bins = torch.arange(INNER_BINS + 2, device=values.device)
        edges_below = bins * (bins - 1) / (2 * INNER_BINS)  # their sum: the edges are 0, 1/8, ... 1
        return ((position[..., None] * bins - edges_below) / self.temperature).softmax(2).sum(0)

    def divergence(self, values: Tensor) -> Tensor:
        """The units' mean symmetric KL divergence from the source, in base 10."""
        batch = self.counts(values) / len(values)
        terms = (self.source - batch) * ((self.source + 1e-8).log() - (batch + 1e-8).log())
        return terms.sum(1).mean() / math.log(10)


class BUFR(Method):
    @classmethod
    def needs(cls, settings: MethodSettings) -> Literal["images"]:
        return "images"

    @torch.no_grad()
    def prepare(self) -> None:
        assert self.context.source is not None
        extremes: list[Tensor] = []
        for vectors in self._source_pass("Finding the range of BUFR's units"):
            rows = map(torch.cat, zip(extremes, vectors, strict=True)) if extremes else vectors
            extremes = [torch.stack(values.aminmax(dim=0)) for values in rows]
        self.histograms = [Histograms.spanning(values, self.settings.bufr_temperature) for values in extremes]
        for vectors in self._source_pass("Measuring BUFR's source histograms"):
            for histograms, values in zip(self.histograms, vectors, strict=True):
                histograms.source += histograms.counts(values) / self.context.source.count

    def _source_pass(self, task: str) -> Iterator[tuple[Tensor, Tensor]]:
        source = self.context.source
        assert source is not None
        self.context.progress(task, 0, source.count)
        for indices in torch.arange(source.count).split(self.settings.batch_size):
            yield self._vectors(source.read(indices))
            self.context.progress(task, int(indices[-1]) + 1, source.count)

    def _vectors(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features, logits, self.classifier = with_features(self.model, lambda: self.forward(images))
        return features, logits

    def configure(self) -> None:
        if any(isinstance(layer, BATCH_NORMS) for layer in self.model.modules()):
            replace_norms(self.model, BATCH_NORMS, BatchStatisticsNorm)
        frozen = set(self.classifier.parameters())
        self.trainer = Trainer([weight for weight in self.model.parameters() if weight not in frozen], self.settings)

    def adapt(self, images: Tensor) -> Step:
        features, logits = self._vectors(images)
        of_features, of_logits = map(Histograms.divergence, self.histograms, (features, logits))
        loss = of_features + of_logits
        self.trainer.backward(loss)
        step = Step.of(logits, loss=loss, feature_divergence=of_features, logit_divergence=of_logits)
        if step.can_learn_from("loss"):
            self.trainer.update()
        return step

    def reset(self) -> None:
        self.trainer.reset()
