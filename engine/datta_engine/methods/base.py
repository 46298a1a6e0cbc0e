"""The interface of every method. A method sees images only: never a label or a domain's name."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from datta_engine.devices import DTYPES, device_of, true_fp32
from datta_engine.methods.targets import Targets
from datta_engine.settings import MethodSettings


@dataclass
class Step:
    logits: Tensor
    """Valid until the next step, which may reuse their memory."""
    predictions: list[int]
    signals: dict[str, Any]
    """Further fields of the `Batch` event."""
    reset: bool = False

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
    def of(cls, logits: Tensor, **signals: Tensor) -> "Readback":
        logits = logits.detach()
        signals["confidence"] = logits.softmax(1).amax(1).mean()
        packed = torch.cat([part.detach().float().flatten() for part in (logits.argmax(1), *signals.values())])
        return cls(logits, packed, {name: signal.shape for name, signal in signals.items()})

    def fetch(self) -> Step:
        values = iter(self.packed.tolist())
        predictions = [*map(int, islice(values, len(self.logits)))]
        signals = {name: [*islice(values, shape[0])] if shape else next(values) for name, shape in self.shapes.items()}
        return Step(self.logits, predictions, signals)


class Method(ABC):
    def __init__(
        self,
        model: nn.Module,
        settings: MethodSettings,
        targets: Targets | None = None,
        device: torch.device | None = None,
    ) -> None:
        """Take over `model`, which the method may change."""
        self.model = model.eval().requires_grad_(False)
        self.settings = settings
        self.targets = targets
        self.device = device or device_of(model)
        self.configure()

    def configure(self) -> None:  # noqa: B027
        """Prepare the model and the method's state."""

    @abstractmethod
    def adapt(self, images: Tensor) -> Step:
        """Predict a batch, then learn from it."""

    def reset(self) -> None:  # noqa: B027
        """Return to the state before the first batch."""

    def set_tau(self, tau: float) -> None:
        raise NotImplementedError("This method has no shift detector.")

    def step(self, images: Tensor) -> Step:
        with torch.enable_grad(), true_fp32():
            return self.adapt(images)

    def forward(self, images: Tensor) -> Tensor:
        """The model's logits in float32, computed in the chosen precision."""
        dtype = DTYPES[self.settings.precision]
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False):
            logits: Tensor = self.model(images)
        return logits.float()


def entropy(logits: Tensor) -> Tensor:
    """The entropy of each row's softmax."""
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
