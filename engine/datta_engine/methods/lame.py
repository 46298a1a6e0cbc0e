"""LAME (Boudiaf et al., CVPR 2022): the source model, with each prediction pulled toward its neighbours' in the batch.

Nothing is trained and nothing is kept. It returns log-probabilities.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from datta_engine.methods.base import Method
from datta_engine.nn.step import Step
from datta_engine.spec.methods.lame import LAMESettings

_MOST_ROUNDS = 100


class LAME(Method):
    settings: LAMESettings

    @torch.no_grad()
    def adapt(self, images: Tensor) -> Step:
        features, logits = self.network.with_features(images)
        with torch.autocast(self.device.type, enabled=False):
            unit = F.normalize(features)
            distances = torch.cdist(unit, unit, compute_mode="donot_use_mm_for_euclid_dist")  # keeps the zeros exact
            nearest = distances.topk(min(self.settings.lame_neighbours, len(unit)), largest=False).values
            bandwidth = nearest[:, -1].mean()  # each image is its own first neighbour
            if bandwidth > 0:
                outputs, rounds = smooth(logits.softmax(1), (-(distances / bandwidth).square() / 2).exp())
            else:  # one image, identical images, or NaN
                outputs, rounds = logits.log_softmax(1), 0
        changed = outputs.argmax(1) != logits.argmax(1)
        return Step.of(outputs, changed_share=changed.float().mean(), bandwidth=bandwidth, rounds=rounds)

    def predict_only(self, images: Tensor) -> Tensor:
        return self.adapt(images).logits

    def reset(self) -> None:
        """It keeps no state."""


def smooth(probabilities: Tensor, affinity: Tensor) -> tuple[Tensor, int]:
    """Minimize LAME's energy by its fixed-point rule. Returns the log-probabilities and the rounds they took."""
    prior = (probabilities + 1e-10).log()
    beliefs, previous = prior.softmax(1), math.inf
    for rounds in range(1, _MOST_ROUNDS + 1):
        scores = prior + affinity @ beliefs
        beliefs = scores.softmax(1)
        energy = (beliefs * (beliefs.clamp(min=1e-20).log() - scores)).sum().item()
        if rounds >= 3 and abs(energy - previous) <= 1e-8 * abs(previous):
            break
        previous = energy
    return scores.log_softmax(1), rounds
