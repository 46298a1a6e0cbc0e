"""`--recall`: when the robust detector finds a domain that was met before, DA-TTA goes on from where it left it."""

from collections import deque
from typing import Any, NamedTuple

from datta_engine.methods.datta import DATTA
from datta_engine.methods.robust_detector import Spectra, distance
from datta_engine.presets import ROBUST_IMAGES

_DOMAINS = 64
"""Beyond this many, the one that was left longest ago is forgotten."""


class Memory(NamedTuple):
    spectra: Spectra
    state: Any


class Recall:
    def __init__(self) -> None:
        self.memories: deque[Memory] = deque(maxlen=_DOMAINS)

    def switch(self, method: DATTA, left: Spectra, arrived: Spectra, threshold: float) -> None:
        """Reset the method, and give it the state of the nearest earlier domain that the detector would let pass."""
        leaving = None if method.fresh else Memory(left, method.adapted_state())
        method.reset()
        gaps = [distance(memory.spectra, arrived) for memory in self.memories] if len(arrived) >= ROBUST_IMAGES else []
        if gaps and min(gaps) <= threshold:
            nearest = gaps.index(min(gaps))
            method.take_up(self.memories[nearest].state)
            del self.memories[nearest]
        if leaving:
            self.memories.append(leaving)
