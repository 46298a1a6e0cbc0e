"""A method between the two additions that any may have: the robust detector before it, the label filter after."""

import torch
from torch import Tensor

from datta_engine.methods.base import Method, Step
from datta_engine.methods.datta import DATTA
from datta_engine.methods.label_filter import LabelFilter
from datta_engine.methods.recall import Recall
from datta_engine.methods.robust_detector import Alarm, RobustDetector, spectra


class Pipeline:
    def __init__(self, method: Method) -> None:
        settings = method.settings
        self.method = method
        self.detector = RobustDetector(settings.sensitivity) if settings.detector == "robust" else None
        self.recall = Recall() if settings.recall else None
        self.filter: LabelFilter | None = None
        """Made at the first batch, which shows how many classes there are."""

    def step(self, images: Tensor) -> Step:
        alarm = self._detect(self.detector, images) if self.detector else None
        step = self.method.step(images)
        if alarm:
            step.reset, step.alarm = step.reset or alarm.fired, alarm
        if self.method.settings.label_filter:
            self.filter = self.filter or LabelFilter(step.logits.shape[1])
            filtered = self.filter.apply(step.logits.cpu().double().numpy())
            step.raw_predictions, step.predictions = step.predictions, filtered.argmax(1).tolist()
            step.logits = torch.from_numpy(filtered).float().to(step.logits.device)
        return step

    def _detect(self, detector: RobustDetector, images: Tensor) -> Alarm:
        left, alarm = detector.history, detector.observe(spectra(images))
        if alarm.fired and self.recall and isinstance(self.method, DATTA):
            assert left is not None
            assert detector.history is not None
            self.recall.switch(self.method, left, detector.history, alarm.threshold)
        elif alarm.fired:
            self.method.reset()
        return alarm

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
