"""Saves where a run is, and its method's state, as often as a hundredth of the time allows."""

import io
import random
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

from datta_engine.core.errors import InputError
from datta_engine.nn.attributes import Unrestorable, capture, restore
from datta_engine.record.directory import CHECKPOINT, FORMAT, check_format
from datta_engine.record.writer import Position, tail_digest
from datta_engine.run.experiment import Experiment

SHORTEST_SECONDS = 2.0
_COST_SHARE = 0.01
_BYTES_PER_SECOND = 5e8
"""Guesses the cost of the first checkpoint. Later ones go by what the last took."""


class Checkpoints:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._modules = {kind.__module__ for kind in type(experiment.method).__mro__} - {"builtins", "abc"}
        weights = sum(parameter.nbytes for parameter in experiment.method.model.parameters())
        self.postpone(weights / _BYTES_PER_SECOND)

    @property
    def due(self) -> bool:
        return perf_counter() >= self._next

    def postpone(self, cost: float) -> None:
        self._next = perf_counter() + max(SHORTEST_SECONDS, cost / _COST_SHARE)

    def dump(self, position: Position) -> memoryview:
        """Between two batches, the content of the file."""
        state = self._experiment.pipeline, random.getstate(), np.random.get_state(), self._torch_generators()
        content = io.BytesIO()
        torch.save({"format": FORMAT, "position": position._asdict(), "state": capture(state, self._modules)}, content)
        return content.getbuffer()

    def load(self, directory: Path) -> Position:
        """Put the method in the saved state. Without a checkpoint, the run is at its beginning."""
        path, device = directory / CHECKPOINT, self._experiment.device
        if not path.exists():
            return Position(0, {})

        def place(storage: Any, location: str) -> Any:
            return storage if location == "cpu" else storage.to(device=device)

        remedy = "Delete it, and --resume starts the run again from its first batch."
        try:
            saved = torch.load(path, place, weights_only=True)
            check_format(saved["format"], path)
            position = Position(**saved["position"])
            live = self._experiment.pipeline, None, None, self._torch_generators()
            _, python_state, numpy_state, _ = restore(live, saved["state"], self._modules)
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            fits = tail_digest(directory, position.sizes) == position.tail
        except Unrestorable as error:
            raise InputError(
                f"{path} cannot bring back {error}, which the method made after `configure`. {remedy}"
            ) from None
        except (InputError, torch.OutOfMemoryError):
            raise
        except Exception:  # PyTorch answers a damaged or foreign file in many ways
            raise InputError(f"{path} is damaged, or is no checkpoint of this run. {remedy}") from None
        if not fits:
            raise InputError(f"{path} does not fit the record, which has been edited or has lost its end. {remedy}")
        return position

    def _torch_generators(self) -> list[torch.Generator]:
        device = self._experiment.device
        on_gpu = [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
        return [torch.default_generator, *on_gpu]
