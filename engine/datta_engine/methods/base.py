"""The interface of every method. A method sees images only: never a label or a domain's name."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from datta_engine.devices import DTYPES, true_fp32
from datta_engine.methods.targets import Targets
from datta_engine.settings import MethodSettings


@dataclass
class Step:
    logits: Tensor
    predictions: list[int]
    signals: dict[str, Any]
    """Further fields of the `Batch` event."""
    reset: bool = False

    @classmethod
    def read_back(cls, logits: Tensor, **signals: Tensor) -> "Step":
        """Bring the predictions and the signals, scalars or vectors, from the device in one transfer."""
        logits = logits.detach()
        signals["confidence"] = logits.softmax(1).amax(1).mean()
        parts = [logits.argmax(1), *signals.values()]
        packed = torch.cat([part.detach().float().flatten() for part in parts]).cpu()
        predictions, *values = packed.split([part.numel() for part in parts])
        plain = {name: value.view(signals[name].shape).tolist() for name, value in zip(signals, values, strict=True)}
        return cls(logits, predictions.long().tolist(), plain)

    def can_learn_from(self, *losses: str) -> bool:
        """Whether the named losses are finite. If not, the batch is marked as skipped."""
        finite = all(math.isfinite(self.signals[name]) for name in losses)
        self.signals["skipped"] = not finite
        return finite


class Method(ABC):
    def __init__(self, model: nn.Module, settings: MethodSettings, targets: Targets | None = None) -> None:
        """Take over `model`, which the method may change."""
        self.model = model.eval().requires_grad_(False)
        self.settings = settings
        self.targets = targets
        self.device: torch.device = next(iter(model.state_dict().values()), torch.empty(0)).device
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
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            logits: Tensor = self.model(images)
        return logits.float()


def entropy(logits: Tensor) -> Tensor:
    """The entropy of each row's softmax."""
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
