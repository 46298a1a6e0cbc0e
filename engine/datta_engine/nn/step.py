"""The result of one step of a method."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass
class Step:
    """What a method reports for one batch. `Step.of` makes one."""

    logits: Tensor
    predictions: list[int]
    signals: dict[str, Any]
    reset: bool = False
    """The method reset itself on this batch."""
    raw_predictions: list[int] | None = None
    """The method's own, once the label filter has replaced them."""
    alarm: Any = None

    @staticmethod
    def of(logits: Tensor, /, **signals: Tensor | float) -> "Step":
        """The batch's logits, and numbers to record and chart under their names, the most telling first."""
        tensors = {name: torch.as_tensor(value, device=logits.device) for name, value in signals.items()}
        return Readback.of(logits, **tensors).fetch()

    def can_learn_from(self, *losses: str) -> bool:
        """Whether the named losses are finite. If not, the batch is marked as skipped."""
        finite = all(math.isfinite(self.signals[name]) for name in losses)
        self.signals["skipped"] = not finite
        return finite


class Readback(NamedTuple):
    """A step's predictions and signals, packed on the device so that one transfer brings them all."""

    logits: Tensor
    packed: Tensor
    shapes: dict[str, torch.Size]

    @classmethod
    def of(cls, logits: Tensor, /, **signals: Tensor) -> "Readback":
        logits = logits.detach()
        signals["confidence"] = logits.softmax(1).amax(1).mean()
        packed = torch.cat([part.detach().float().flatten() for part in (logits.argmax(1), *signals.values())])
        return cls(logits, packed, {name: signal.shape for name, signal in signals.items()})

    def fetch(self) -> Step:
        values = iter(self.packed.tolist())
        predictions = [*map(int, islice(values, len(self.logits)))]
        signals = {name: [*islice(values, shape[0])] if shape else next(values) for name, shape in self.shapes.items()}
        return Step(self.logits, predictions, signals)
