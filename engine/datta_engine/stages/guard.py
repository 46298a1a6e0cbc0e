"""`--guard`: answers with the unadapted model while the estimate says that adapting harms."""

import torch
from torch import Tensor

from datta_engine.nn.step import Step
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.settings import MethodSettings
from datta_engine.stages.base import Proceed, Stage, Surroundings


class GuardStage(Stage):
    name = "guard"
    saved = {"guarding": "guarding"}

    @classmethod
    def wanted(cls, settings: MethodSettings, spec: MethodSpec) -> bool:
        return settings.guard and spec.adapts

    def __init__(self, around: Surroundings) -> None:
        super().__init__(around)
        self.guarding = False

    @property
    def falls_back(self) -> bool:
        return self.guarding

    def step(self, images: Tensor, proceed: Proceed) -> Step:
        step = proceed(images.clone())
        if step.fields["estimate"].verdict == ("helps" if self.guarding else "harms"):
            self.guarding = not self.guarding
            step.fields["intervention"] = "fallback" if self.guarding else "return"
        if self.guarding:
            table, own = self.around.context.class_of_output, step.predictions
            step.fields["adapted_predictions"] = own if table is None else table[own].tolist()
            with torch.no_grad():
                step.answer_with(self.around.original(images))
        return step
