"""`--estimate`: estimates the error of the adapted and the unadapted model, without labels."""

import torch
from torch import Tensor

from datta_engine.nn.step import Step
from datta_engine.record.events import Estimate, Probe
from datta_engine.record.verdicts import verdict_of
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.settings import MethodSettings
from datta_engine.stages.base import Proceed, Stage, Surroundings

_EVERY, _MARGIN = 4, 5.0


class EstimateStage(Stage):
    """Takes each model's doubt, one less its top probability, for its error."""

    name = "estimate"
    saved = {"batches": "batches", "images": "images", "errors": "errors"}

    @classmethod
    def wanted(cls, settings: MethodSettings, spec: MethodSpec) -> bool:
        return settings.estimate

    def __init__(self, around: Surroundings) -> None:
        super().__init__(around)
        self.reset()

    def reset(self) -> None:
        self.batches = self.images = 0
        self.errors = [0.0, 0.0]

    def step(self, images: Tensor, proceed: Proceed) -> Step:
        step = proceed(images.clone())
        if self.batches % _EVERY == 0 and not step.skipped:
            with torch.no_grad():
                source = Step.of(self.around.original(images))
            share = max(1 / (1 + self.batches // _EVERY), 0.2)
            doubts = 100 * (1 - step.confidence), 100 * (1 - source.confidence)
            self.errors = [old + share * (new - old) for old, new in zip(self.errors, doubts, strict=True)]
            step.fields["probe"] = Probe(list(range(len(images)))[::-1], source.predictions)
        self.batches, self.images = self.batches + 1, self.images + len(images)
        error, source_error = self.errors
        verdict = verdict_of(source_error - error, _MARGIN)
        step.fields["estimate"] = Estimate(error, source_error, 10, 10, _MARGIN, verdict, min(self.images, 1000))
        return step
