"""What the probes have found: both models' answers for the latest judged images, their views and the decoys."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from datta_engine.nn.state import Stateful

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

KEPT = 256
"""The most judged images that the evidence holds."""
_TOP = 5


class Answers(Stateful):
    """The likeliest few classes of some predictions, so that the size does not depend on the number of classes."""

    saved = {"classes": "classes", "probabilities": "probabilities"}

    def __init__(self, limit: int = KEPT) -> None:
        self._limit = limit
        self.classes: Ints = np.zeros((0, _TOP), np.int64)
        self.probabilities: Floats = np.zeros((0, _TOP))

    def add(self, logits: Tensor) -> None:
        """A row of logits that is not finite gives every class a probability of 0."""
        probabilities = logits.float().softmax(1).nan_to_num(0)
        top, classes = torch.nn.functional.pad(probabilities, (0, max(_TOP - logits.shape[1], 0))).topk(_TOP)
        self.classes = np.concatenate([self.classes, classes.cpu().numpy()])[-self._limit :]
        self.probabilities = np.concatenate([self.probabilities, top.cpu().numpy()])[-self._limit :]

    def of(self, classes: Ints) -> Floats:
        """Return each prediction's probability of each of these sorted classes, shaped (predictions, classes)."""
        columns = np.searchsorted(classes, self.classes).clip(max=len(classes) - 1)
        rows, ranks = np.nonzero(classes[columns] == self.classes)
        table = np.zeros((len(columns), len(classes)))
        table[rows, columns[rows, ranks]] = self.probabilities[rows, ranks]
        return table


class Testimony(Stateful):
    """One model's answers."""

    saved = {"plain": "plain", "views": "views", "decoys": "decoys"}

    def __init__(self) -> None:
        self.plain, self.views, self.decoys = Answers(), Answers(), Answers(KEPT // 2)

    def add(self, plain: Tensor, views: Tensor, decoys: Tensor) -> None:
        self.plain.add(plain)
        self.views.add(views)
        self.decoys.add(decoys)


class Evidence(Stateful):
    saved = {name: name for name in ("adapted", "source", "classes", "places", "weights", "repeats")}

    def __init__(self) -> None:
        self.adapted, self.source = Testimony(), Testimony()
        self.classes = 0
        """How many the model has."""
        self.places: Ints = np.zeros(0, np.int64)
        self.weights: Floats = np.zeros(0)
        self.repeats: NDArray[np.bool_] = np.zeros(0, bool)
        """Whether each image shows the same scene as the one before it."""

    @property
    def is_full(self) -> bool:
        return len(self.places) == KEPT

    def add_images(self, places: list[int], weights: list[float], repeats: list[bool]) -> None:
        self.places = np.concatenate([self.places, places])[-KEPT:]
        self.weights = np.concatenate([self.weights, weights])[-KEPT:]
        self.repeats = np.concatenate([self.repeats, repeats])[-KEPT:]
