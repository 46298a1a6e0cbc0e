"""Gives each run its own state of the global random generators, which a user's model or plug-in may draw from."""

import random
from typing import Any

import numpy as np
import torch

from datta_engine.nn.state import Stateful


class GlobalGenerators(Stateful):
    """A context in which `random`, `numpy.random` and PyTorch go on from where this run left them.

    So `--seed` covers them, a checkpoint holds them, and the two runs of `--against` do not disturb each other.
    """

    saved = {"python": "_python", "numpy": "_numpy", "torch": "_torch"}

    def __init__(self, seed: int, device: torch.device) -> None:
        self._device = device
        self._python: Any = random.Random(seed).getstate()
        self._numpy: Any = np.random.RandomState(seed % 2**32).get_state()
        self._torch = [torch.Generator(each.device).manual_seed(seed).get_state() for each in self._generators()]

    def __enter__(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        for generator, state in zip(self._generators(), self._torch, strict=True):
            generator.set_state(state.cpu())

    def __exit__(self, *_: object) -> None:
        self._python, self._numpy = random.getstate(), np.random.get_state()
        self._torch = [generator.get_state() for generator in self._generators()]

    def _generators(self) -> list[torch.Generator]:
        on_gpu = [torch.cuda.default_generators[self._device.index]] if self._device.type == "cuda" else []
        return [torch.default_generator, *on_gpu]
