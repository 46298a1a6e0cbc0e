"""DELTA's renormalization, its class weights and its three losses."""

import math

import pytest
import torch
from torch import nn

from datta_engine.methods.delta import DELTA, Renorm
from helpers import images, randomized, tiny_net
from worked import entropy_of, logits_of, made

FIRST, SECOND, UNSURE = [0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.35, 0.33, 0.32]


class Given(nn.Module):
    """Its logits are its input."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(3)

    def forward(self, logits):
        return logits + 0 * self.norm(logits[..., None, None]).flatten(1)


def column(*values):
    return torch.tensor(values).view(-1, 1, 1, 1)


def test_a_layer_normalizes_by_the_earlier_batches_and_averages_standard_deviations():
    layer = Renorm(nn.BatchNorm2d(1, eps=1e-12), 0.75)
    torch.testing.assert_close(layer(column(1.0, 3)), column(-1.0, 1))
    torch.testing.assert_close(layer(column(1.0, 11)), column(-1.0, 9))
    assert layer.running.flatten().tolist() == [0.75 * 2 + 0.25 * 6, 0.75 * 1 + 0.25 * 5]
    torch.testing.assert_close(layer(column(7.0)), column(2.0))
    assert layer.running.flatten().tolist() == [3, 2]  # one value has no spread to learn from


def test_the_gradient_is_batch_normalizations_times_the_ratio_of_the_spreads():
    plain = randomized(nn.BatchNorm2d(3, eps=1e-12))
    layer, x = Renorm(plain, 0.95), (3 * images()).requires_grad_()
    layer(images())
    ours, theirs = (torch.autograd.grad(norm(x), x, images(seed=1))[0] for norm in (layer, plain.train()))
    torch.testing.assert_close(ours, 3 * theirs)


def test_a_class_that_was_predicted_often_weighs_less():
    method = made(DELTA, Given(), delta_momentum=0.5)
    assert method.step(logits_of(FIRST, FIRST)).signals["loss"] == pytest.approx(entropy_of(FIRST))
    often, seldom = (1 / 3 + 0.9) / 2, (1 / 3 + 0.05) / 2
    signals = method.step(logits_of(FIRST, SECOND)).signals
    expected = (seldom * entropy_of(FIRST) + often * entropy_of(SECOND)) / (often + seldom)
    assert (signals["loss"], signals["top_class_share"]) == pytest.approx((expected, often))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("weighted", 3**0.5 * math.exp(-entropy_of(FIRST)) * entropy_of(FIRST)), ("pseudo-label", -math.log(0.9))],
)
def test_the_other_losses_skip_unsure_images_and_still_count_their_classes(loss, expected):
    method = made(DELTA, Given(), delta_loss=loss, delta_momentum=0)
    signals = method.step(logits_of(FIRST, UNSURE)).signals
    assert (signals["loss"], signals["kept_share"]) == pytest.approx((expected, 0.5), rel=1e-5)
    assert "loss" not in method.step(logits_of(UNSURE, UNSURE)).signals
    assert method.frequencies.tolist() == pytest.approx(UNSURE)


def test_a_class_whose_frequency_has_reached_zero_is_still_learnt_from():
    method = made(DELTA, Given(), delta_momentum=0)
    method.step(torch.tensor([[200.0, 0, 0]] * 2))
    assert method.step(logits_of(FIRST, SECOND)).signals["loss"] == pytest.approx(entropy_of(SECOND))


def test_a_batch_with_nan_leaves_no_trace():
    spoilt, clean = made(DELTA, tiny_net()), made(DELTA, tiny_net())
    for seed in range(3):
        assert spoilt.step(images() * math.nan).skipped
        assert torch.equal(spoilt.step(images(seed=seed)).logits, clean.step(images(seed=seed)).logits)
