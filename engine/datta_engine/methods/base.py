"""The interface of every method. A method sees images only: never a label or a domain's name."""

import copy
from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn

from datta_engine.core.devices import DTYPES, device_of, true_fp32
from datta_engine.nn.context import Context
from datta_engine.nn.step import Step
from datta_engine.nn.targets import Targets
from datta_engine.spec.settings import MethodSettings


class Method(ABC):
    """A test-time adaptation method. Subclasses define `adapt`, and set up what it needs in `configure`.

    Attributes:
        model: The method's own copy of the network, in inference mode, with no parameter requiring a gradient.
        settings: Such as `lr`, and the `options` for a method of your own.
        device: Where the model and the images are.
        rng: A generator on the CPU, seeded anew at each reset.
    """

    _constants: tuple[str, ...] = ("settings", "targets", "context", "device", "_prepared")
    """The attributes that a checkpoint leaves out."""

    def __init__(
        self,
        model: nn.Module,
        settings: MethodSettings,
        targets: Targets | None = None,
        device: torch.device | None = None,
        context: Context | None = None,
    ) -> None:
        self.model = model.eval().requires_grad_(False)
        self.settings, self.targets, self.context = settings, targets, context or Context()
        self.device = device or device_of(model)
        self.rng = torch.Generator().manual_seed(settings.seed)
        with torch.enable_grad(), true_fp32():
            self.prepare()
        self._prepared = copy.deepcopy(self.model) if type(self).reset is Method.reset else None
        self._begin()

    @classmethod
    def needs(cls, settings: MethodSettings) -> Literal["images", "labelled images"] | None:
        """What it must find in `context.source`."""
        return None

    def prepare(self) -> None:  # noqa: B027
        """Work that is done once and outlives resets. What it does to the model is kept."""

    def configure(self) -> None:  # noqa: B027
        """Set up the model and the method's state. Called before the first batch, and at each reset."""

    @abstractmethod
    def adapt(self, images: Tensor) -> Step:
        """Predict a batch, then learn from it."""

    def reset(self) -> None:
        """Return to the state before the first batch, by configuring a fresh copy of the model."""
        self.model = copy.deepcopy(self.model if self._prepared is None else self._prepared)
        self._begin()

    def _begin(self) -> None:
        self.rng.manual_seed(self.settings.seed)
        self.configure()

    def set_tau(self, tau: float) -> None:
        raise NotImplementedError("This method has no shift detector.")

    def step(self, images: Tensor) -> Step:
        with torch.enable_grad(), true_fp32():
            return self.adapt(images)

    def forward(self, images: Tensor, model: nn.Module | None = None) -> Tensor:
        """The logits of the model, or of a copy such as a teacher, in float32, computed in the chosen precision."""
        dtype = DTYPES[self.settings.precision]
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False):
            logits: Tensor = (self.model if model is None else model)(images)
        return logits.float()
