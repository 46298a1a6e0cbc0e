"""Tells the estimate when the images have changed so much that its evidence is stale."""

import torch
from torch import Tensor

from datta_engine.nn.state import Stateful
from datta_engine.stages.robust_detector import RobustDetector, spectra

_CHECKED, _BETWEEN_CHECKS, _REMEMBERED = 16, 32, 512
"""Each check compares this many images, of at least the second number, with at most the third."""
_MOST_RESTARTS, _IMAGES_PER_RESTART = 20, 400
"""A restart costs two early probes. A video that cuts every second gets this many at once, and then this rate."""


class ShiftWatch(Stateful):
    """The robust detector, on a sample of the images. It never resets the method."""

    saved = {"detector": "_detector", "held": "_held", "unchecked": "_unchecked", "restarts": "_restarts"}

    def __init__(self) -> None:
        self._detector = RobustDetector(1)
        self._held: list[Tensor] = []
        """A sample of the images since the last check."""
        self._unchecked = 0
        self._restarts = float(_MOST_RESTARTS)
        """How many more it may ask for."""

    def shifted(self, images: Tensor) -> bool:
        """Return whether the estimate should start afresh with this batch."""
        self._restarts = min(self._restarts + len(images) / _IMAGES_PER_RESTART, _MOST_RESTARTS)
        if self._held and self._held[0].shape[1:] != images.shape[1:]:
            self._held, self._unchecked = [], 0
        stride = max(len(images), _BETWEEN_CHECKS) // _CHECKED
        self._held.append(images[-self._unchecked % stride :: stride].clone())
        self._unchecked += len(images)
        if self._unchecked < _BETWEEN_CHECKS:
            return False

        sample, detector = torch.cat(self._held), self._detector
        self._held, self._unchecked = [], 0
        if detector.history is not None:
            detector.history = detector.history[-_REMEMBERED:]
        if not detector.observe(spectra(sample)).fired or self._restarts < 1:
            return False
        self._restarts -= 1
        return True

    def clear(self) -> None:
        self._detector.clear()
        self._held, self._unchecked = [], 0
