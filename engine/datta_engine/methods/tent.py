"""Tent (Wang et al., ICLR 2021): batch statistics, and scales and shifts trained to lower the entropy."""

from torch import Tensor, nn

from datta_engine.methods.base import Method
from datta_engine.nn.layers import BATCH_NORMS, BatchStatisticsNorm, affine_parameters, replace_norms
from datta_engine.nn.losses import entropy
from datta_engine.nn.step import Step
from datta_engine.nn.trainer import Trainer


class Tent(Method):
    def configure(self) -> None:
        replace_norms(self.model, BATCH_NORMS, BatchStatisticsNorm)
        parameters = affine_parameters(self.model, (BatchStatisticsNorm, nn.GroupNorm, nn.LayerNorm))
        self.trainer = Trainer(parameters, self.settings)

    def adapt(self, images: Tensor) -> Step:
        logits = self.forward(images)
        loss = entropy(logits).mean()
        self.trainer.backward(loss)
        step = Step.of(logits, em_loss=loss)
        if step.can_learn_from("em_loss"):
            self.trainer.update()
        return step

    def reset(self) -> None:
        self.trainer.reset()
