"""UnMix-TNS's components: how they start, normalize and move."""

import math

import pytest
import torch
from torch import nn

from datta_engine.methods.unmix import MixtureNorm, UnMixTNS
from helpers import images, tiny_net
from worked import made


def two_components(batches=1):
    """From a source of mean 0 and variance 4, means of ±2 and variances of 2."""
    layer = nn.BatchNorm2d(1, eps=0)
    layer.running_var.fill_(4)
    return MixtureNorm(layer, torch.tensor([[1.0], [-1]]), batches)


def test_the_components_start_spread_about_the_source():
    assert two_components().components.flatten().tolist() == [2, -2, 2, 2]


def test_a_single_component_starts_as_the_source():
    layer = made(UnMixTNS, tiny_net(), unmix_components=1).layers[0]
    assert torch.equal(layer.components[:, 0], torch.stack([layer.source_mean, layer.source_var]))


@pytest.mark.parametrize(("batches", "rate"), [(1, 0.1), (2, 0.19)])
def test_an_image_stands_in_for_its_own_component_and_moves_no_other(batches, rate):
    layer, image = two_components(batches), torch.tensor([3.0, 5]).view(1, 1, 1, 2)
    # The mixture becomes N(4, 1) and N(-2, 2): its mean is 1, and its variance 1.5 + 9.
    torch.testing.assert_close(layer(image), (image - 1) / 10.5**0.5)
    assert layer.components.flatten().tolist() == pytest.approx([2 + 2 * rate, -2, 2 - rate, 2])


def test_an_images_output_does_not_depend_on_the_rest_of_its_batch():
    together, alone = (made(UnMixTNS, tiny_net()).step(batch).logits for batch in (images(), images()[:1]))
    torch.testing.assert_close(together[:1], alone)


def test_the_rate_follows_the_configured_batch_size():
    assert made(UnMixTNS, tiny_net(), batch_size=32).layers[0].rate == pytest.approx(1 - 0.9**0.5)


@pytest.mark.parametrize("factor", [math.nan, 1e30])
def test_a_batch_with_no_finite_variance_leaves_no_trace(factor):
    spoilt, clean = made(UnMixTNS, tiny_net()), made(UnMixTNS, tiny_net())
    assert spoilt.step(images() * factor).skipped
    assert torch.equal(spoilt.step(images()).logits, clean.step(images()).logits)


def test_half_precision_keeps_the_statistics_in_float32():
    layer, image = two_components(), torch.tensor([300.0, 900], dtype=torch.float16).view(1, 1, 1, 2)
    with torch.autocast("cpu", torch.float16):  # the variance is beyond its range
        output = layer(image)
    torch.testing.assert_close(output, two_components()(image.float()).half())
    assert layer.components.dtype == torch.float32
