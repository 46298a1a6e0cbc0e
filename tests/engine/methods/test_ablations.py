"""What each of DA-TTA's ablations trains."""

import pytest
import torch
from torch import nn

from datta_engine.methods.ablations import AffineAfter, AffineBefore, VariantA, VariantB, VariantC, VariantD
from datta_engine.methods.datta import DATTA
from helpers import images, randomized, tiny_net
from worked import made


class Unordered(nn.Module):
    """Its layers are declared against the order of their calls, and its classifier is a convolution."""

    def __init__(self):
        super().__init__()
        self.last = nn.Sequential(nn.Conv2d(4, 4, 3, bias=False), nn.BatchNorm2d(4))
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4))
        self.head = nn.Conv2d(4, 10, 1)

    def forward(self, x):
        return self.head(self.last(self.first(x))).mean((2, 3))


LAST, FIRST = ({f"{block}.0.weight", f"{block}.1.weight", f"{block}.1.bias"} for block in ("last", "first"))
EXTRA = {f"{block}.1.extra_{part}" for block in ("last", "first") for part in ("scale", "shift")}


@pytest.mark.parametrize(
    ("kind", "trained"), [(VariantA, LAST | FIRST), (VariantB, LAST), (VariantC, EXTRA), (VariantD, EXTRA)]
)
def test_each_trains_its_own_weights(kind, trained):
    torch.manual_seed(0)
    method = made(kind, randomized(Unordered()), theta=0)
    before = {name: value.clone() for name, value in method.model.state_dict().items()}
    method.step(images())
    assert {name for name, value in method.model.state_dict().items() if not value.equal(before[name])} == trained


@pytest.mark.parametrize("kind", [VariantA, VariantB, VariantC, VariantD])
def test_each_starts_as_datta_and_lowers_its_loss(kind):
    method = made(kind, tiny_net(), lr=1e-3)
    first, expected = method.step(images()), made(DATTA, tiny_net()).step(images())
    assert first.signals == expected.signals
    assert torch.equal(first.logits, expected.logits)
    assert method.step(images()).signals["da_loss"] < first.signals["da_loss"]


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("kind", [AffineBefore, AffineAfter])
def test_the_extra_layer_stands_where_its_name_says(kind, affine):
    norm, moments, x = randomized(nn.BatchNorm2d(3, affine=affine)), [], images()
    layer = kind(norm, 1, moments, x.device)
    nn.init.constant_(layer.extra_scale, 2)
    nn.init.constant_(layer.extra_shift, 3)
    expected = norm(2 * x + 3) if kind is AffineBefore else 2 * norm(x) + 3
    torch.testing.assert_close(layer(x), expected)
    torch.testing.assert_close(moments[0].mean, expected.mean((2, 3)))
