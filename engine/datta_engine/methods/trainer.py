"""An optimizer that can put its parameters, and itself, back as they were."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from datta_engine.settings import MethodSettings


class Trainer:
    def __init__(self, parameters: list[nn.Parameter], settings: MethodSettings) -> None:
        self.parameters = [parameter.requires_grad_() for parameter in parameters]
        self._settings = settings
        self._initial = [parameter.detach().clone() for parameter in parameters]
        self.reset()

    def backward(self, loss: Tensor) -> None:
        """Replace the gradients by those of `loss`."""
        self._optimizer.zero_grad()
        if loss.requires_grad:  # it does not when every layer has affine=False
            self._scaler.scale(loss).backward()

    def update(self) -> None:
        if any(parameter.grad is not None for parameter in self.parameters):
            self._scaler.step(self._optimizer)
            self._scaler.update()

    def snapshot(self) -> Any:
        values = [parameter.detach() for parameter in self.parameters]
        return copy.deepcopy((values, self._optimizer.state_dict(), self._scaler.state_dict()))

    @torch.no_grad()
    def take_up(self, snapshot: Any) -> None:
        values, optimizer, scaler = snapshot
        for parameter, value in zip(self.parameters, values, strict=True):
            parameter.copy_(value)
        self._optimizer.load_state_dict(optimizer)
        self._scaler.load_state_dict(scaler)

    @torch.no_grad()
    def reset(self) -> None:
        for parameter, initial in zip(self.parameters, self._initial, strict=True):
            parameter.copy_(initial)
        groups, rate = [{"params": self.parameters}], self._settings.lr
        self._optimizer = (
            torch.optim.Adam(groups, rate)
            if self._settings.optimizer == "adam"
            else torch.optim.SGD(groups, rate, momentum=0.9, nesterov=self._settings.optimizer == "sgd")
        )
        # Gradients are means over millions of activations, and would underflow in fp16 unless scaled.
        scaled = self._settings.precision == "fp16" and bool(self.parameters)
        self._scaler = torch.GradScaler(self.parameters[0].device.type if scaled else "cpu", 2.0**10, enabled=scaled)
