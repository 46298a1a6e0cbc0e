"""Picks the images that a probe judges, spread evenly over the stream, and keeps older ones as their companions."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from datta_engine.nn.state import Stateful

JUDGED = 16
"""The images in one probe."""
_EARLY_STRIDE = 4
_COMPANIONS = 32
_SAME_SCENE = 0.98
"""Two images whose thumbnails correlate by more than this count as one piece of evidence."""


class Sample(NamedTuple):
    images: Tensor
    logits: Tensor
    """What the method answered when they came."""
    places: list[int]
    """Their indices among the images since the estimate began afresh."""
    weights: list[float]
    """How much each counts. A sparser sample stands for more of the stream."""


class Sampler(Stateful):
    saved = {
        "seen": "seen",
        "probes": "_probes",
        "next": "_next",
        "waiting": "_waiting",
        "companions": "_companions",
        "classes": "_classes",
        "thumbnail": "_thumbnail",
    }

    def __init__(self) -> None:
        self.seen = 0
        self._probes = self._next = 0
        self._waiting: list[tuple[Tensor, Tensor, int, float]] = []
        """The fields of a `Sample`, for each picked image that no probe has judged yet."""
        self._companions: list[Tensor] = []
        self._classes: list[int] = []
        """The unadapted model's answer for each companion."""
        self._thumbnail: Tensor | None = None

    def hurry(self) -> None:
        """Fill the next two probes quickly, as at the start."""
        self._probes, self._next = 0, self.seen

    def choose(self, count: int, stride: int, rng: torch.Generator) -> dict[int, float]:
        """Return {row: weight} for the images to keep from the next batch: about one in `stride`, and more at first."""
        rows: dict[int, float] = {}
        while self._next < self.seen + count:
            probe = self._probes + (len(self._waiting) + len(rows)) // JUDGED
            gap = min(max(count // JUDGED, 1) if probe == 0 else _EARLY_STRIDE if probe == 1 else stride, stride)
            rows[self._next - self.seen] = (gap + stride) / 2
            # A fixed gap could fall in step with a stream that repeats its classes in turn.
            self._next += gap if probe == 0 else gap + int(torch.randint(-(gap // 2), gap // 2 + 1, (), generator=rng))
        return rows

    def keep(self, rows: dict[int, float], images: Tensor, logits: Tensor) -> None:
        """Take the chosen `images`, and the logits of their whole batch. An image that is not finite is left out."""
        held = [image for image, *_ in self._waiting[:1]] + self._companions[:1]
        if held and len(images) and held[0].shape != images.shape[1:]:
            images = F.interpolate(images, held[0].shape[1:], mode="bilinear")
        finite = images.flatten(1).sum(1).isfinite().tolist()
        for (row, weight), image, usable in zip(rows.items(), images, finite, strict=True):
            if usable:
                self._waiting.append((image.clone(), logits[row].clone(), self.seen + row, weight))
        self.seen += len(logits)

    def take(self) -> Sample | None:
        """Return the next probe's images, once there are enough."""
        if len(self._waiting) < JUDGED:
            return None
        images, logits, places, weights = zip(*self._waiting[:JUDGED], strict=True)
        self._waiting, self._probes = self._waiting[JUDGED:], self._probes + 1
        return Sample(torch.stack(images), torch.stack(logits), list(places), list(weights))

    def repeats(self, images: Tensor) -> list[bool]:
        """Return whether each of a sample's images shows the same scene as the one picked before it."""
        thumbnails = F.avg_pool2d(images, max(min(images.shape[2:]) // 16, 1)).flatten(2)
        thumbnails = F.normalize((thumbnails - thumbnails.mean(2, keepdim=True)).flatten(1))
        first = self._thumbnail
        if first is None or first.shape[1] != thumbnails.shape[1]:  # the images may have changed their size
            first = torch.zeros_like(thumbnails[:1])
        self._thumbnail = thumbnails[-1:].clone()
        return ((thumbnails * torch.cat([first, thumbnails[:-1]])).sum(1) > _SAME_SCENE).tolist()

    def companions(self, classes: list[int]) -> list[Tensor]:
        """Return up to `JUDGED` older images that even out a batch whose images seem to have these classes."""
        classes, left, chosen = [*classes], list(range(len(self._companions))), list[Tensor]()
        while left and len(chosen) < JUDGED:
            left.remove(rarest := min(left, key=lambda slot: classes.count(self._classes[slot])))
            classes.append(self._classes[rarest])
            chosen.append(self._companions[rarest])
        return chosen

    def remember(self, images: Tensor, classes: list[int], rng: torch.Generator) -> None:
        """Offer judged images as companions. Once there is no room, each replaces one of the commonest class."""
        for image, label in zip(images, classes, strict=True):
            slot = len(self._classes)
            if slot == _COMPANIONS:
                slots = torch.randperm(_COMPANIONS, generator=rng).tolist()
                slot = max(slots, key=lambda each: [*self._classes, label].count(self._classes[each]))
            self._companions[slot : slot + 1], self._classes[slot : slot + 1] = [image.clone()], [label]
