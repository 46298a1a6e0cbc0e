import math

import pytest
import torch

from datta_engine import adapt
from datta_engine.methods.roid import ROID, select, smoothed, soft_likelihood_ratio
from datta_engine.nn.augment import augment
from datta_engine.nn.losses import symmetric_cross_entropy
from datta_engine.spec.settings import MethodSettings
from helpers import images, tiny_net


def roid(**settings):
    return ROID(tiny_net(), MethodSettings(precision="fp32", lr=0.01, **settings))


def test_unusual_predictions_are_kept_and_sure_ones_weigh_more():
    # The cosines to (1, 0) are 0.994, 0.707, 0.243 and 0.110, and the entropies 0.325, 0.693, 0.500 and 0.325.
    logits = torch.tensor([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8], [0.1, 0.9]]).log()
    kept, weights = select(logits, torch.tensor([1.0, 0]))
    assert kept.tolist() == [2, 3]
    assert weights.tolist() == pytest.approx([math.exp(3 * 0.8505 * 0.5237), math.exp(3)], rel=1e-3)


def test_the_likelihood_ratio_is_capped():
    losses = soft_likelihood_ratio(torch.tensor([[0.8, 0.2], [1, 0]]).log())
    assert losses.tolist() == pytest.approx([-0.6 * math.log(4), -0.99 * math.log(99)], rel=1e-4)


@pytest.mark.parametrize(("count", "expected"), [(2, [3 / 8, 1 / 3, 7 / 24]), (64, [7 / 18, 1 / 3, 5 / 18])])
def test_the_prior_is_smoothed_by_the_fewer_of_images_and_classes(count, expected):
    # The smoothing is (1/2)/(1/2) = 1 for two images, and (1/3)/(1/2) = 2/3 for many.
    assert smoothed(torch.tensor([1 / 2, 1 / 3, 1 / 6]), count).tolist() == pytest.approx(expected)


def test_a_step_divides_by_the_configured_batch_size_and_scales_the_logits():
    source, method = adapt(tiny_net(), "ttbn"), roid(batch_size=200, seed=2)
    logits, step = source(images()), method.step(images())
    prior, (kept, weights) = logits.softmax(1).mean(0), select(logits, torch.full((10,), 0.1))
    view = source(augment(images()[kept], torch.Generator().manual_seed(2), light=True))
    losses = soft_likelihood_ratio(logits[kept]) + symmetric_cross_entropy(view, logits[kept])
    assert step.signals["loss"] == pytest.approx((weights @ losses).item() / 200, rel=1e-5)
    assert step.signals["kept_share"] == len(kept) / 8
    torch.testing.assert_close(step.logits, logits * smoothed(prior, 8))
    torch.testing.assert_close(method.recent, 0.09 + 0.1 * prior)
    torch.testing.assert_close(roid(roid_prior=False).step(images()).logits, logits)


def test_each_step_is_pulled_back_toward_the_source():
    method, source = roid(roid_pull=0.25), tiny_net()
    method.step(images())  # Adam's first step moves each parameter by the rate
    assert (method.model[1].weight - source[1].weight).abs().tolist() == pytest.approx([0.0075] * 4, rel=1e-3)
    assert torch.equal(method.model[0].weight, source[0].weight)


@pytest.mark.parametrize("count", [1, 4])
def test_a_batch_that_ties_is_predicted_but_not_learned_from(count):
    method = roid()
    step = method.step(images(1).expand(count, -1, -1, -1))
    assert step.logits.isfinite().all()
    assert (step.signals["kept_share"], "loss" in step.signals) == (0, False)
    assert method.recent is None
    assert torch.equal(method.model[1].weight, tiny_net()[1].weight)
