"""A method between the two additions that any may have: the robust detector before it, the label filter after."""

from typing import Any

import torch
from torch import Tensor

from datta_engine.nn.step import Step
from datta_engine.stages.label_filter import LabelFilter
from datta_engine.stages.robust_detector import RobustDetector, spectra


class Pipeline:
    def __init__(self, method: Any) -> None:
        settings = method.settings
        self.method = method
        self.detector = RobustDetector(settings.sensitivity) if settings.detector == "robust" else None
        self.filter: LabelFilter | None = None
        """Made at the first batch, which shows how many classes there are."""

    def step(self, images: Tensor) -> Step:
        alarm = self.detector.observe(spectra(images)) if self.detector else None
        if alarm and alarm.fired:
            self.method.reset()
        step = self.method.step(images)
        if alarm:
            step.reset, step.alarm = step.reset or alarm.fired, alarm
        if self.method.settings.label_filter:
            self.filter = self.filter or LabelFilter(step.logits.shape[1])
            filtered = self.filter.apply(step.logits.cpu().double().numpy())
            step.raw_predictions, step.predictions = step.predictions, filtered.argmax(1).tolist()
            step.logits = torch.from_numpy(filtered).float().to(step.logits.device)
        return step

    def reset(self) -> None:
        """Begin a new domain. The filter goes on, as it is told nothing about the stream."""
        self.method.reset()
        if self.detector:
            self.detector.clear()

    def set_tau(self, tau: float) -> None:
        if self.detector:
            self.detector.threshold = tau
        else:
            self.method.set_tau(tau)
