"""SAR's uphill step, its recovery, and the layers that it leaves alone."""

import pytest
import timm
import torch
from torchvision import models

from datta_engine.methods.sar import SAR
from datta_engine.models.loaded import Normalized
from worked import Shifted, entropy_of, logits_of, made

SURE, UNSURE = [0.95, 0.05], [0.5, 0.5]


def sar(**settings):
    return made(SAR, Shifted(2), **{"optimizer": "plain-sgd", "lr": 1, "sar_recovery": 0} | settings)


def uphill(probabilities, radius=0.05):
    """With two classes, the step narrows the gap between the logits by √2 times its length."""
    return (logits_of(probabilities)[0] + torch.tensor([-1, 1]) * radius / 2**0.5).softmax(0)


def test_the_gradient_is_taken_uphill_and_applied_at_the_start():
    method, p = sar(), uphill(SURE)
    step = method.step(logits_of(SURE, UNSURE))
    torch.testing.assert_close(step.logits, logits_of(SURE, UNSURE))
    assert (step.signals["loss"], step.signals["kept_share"]) == pytest.approx((entropy_of(p), 0.5), rel=1e-5)
    torch.testing.assert_close(method.model.shift, p * (p.log() + entropy_of(p)))


def test_an_image_must_be_confident_uphill_too():
    signals = sar(sar_radius=0.5).step(logits_of(SURE, [0.999, 0.001])).signals
    assert signals["kept_share"] == 0.5
    assert signals["loss"] == pytest.approx(entropy_of(uphill([0.999, 0.001], 0.5)), rel=1e-4)


def test_with_no_image_kept_the_momentum_still_moves_the_weights():
    method = sar()
    first = method.step(logits_of(SURE)).signals
    shift = method.model.shift.clone()
    second = method.step(logits_of(UNSURE)).signals
    assert "loss" not in second
    assert second["running_loss"] == first["loss"]
    torch.testing.assert_close(method.model.shift, 1.9 * shift)


def test_the_running_loss_keeps_nine_tenths():
    method = sar()
    first, second = (method.step(logits_of(SURE)).signals for _ in range(2))
    assert second["running_loss"] == pytest.approx(0.9 * first["loss"] + 0.1 * second["loss"])


def test_a_low_running_loss_restores_the_weights_and_only_a_reset_the_momentum():
    method = sar(sar_recovery=0.2)
    assert not sar(sar_recovery=0.2).step(logits_of(SURE)).reset  # its loss is 0.209
    assert method.step(logits_of([0.99, 0.01])).reset
    assert not method.model.shift.any()
    assert not method.step(logits_of(UNSURE)).reset
    assert method.model.shift.all()
    method.reset()
    method.step(logits_of(UNSURE))
    assert not method.model.shift.any()


@pytest.mark.parametrize(
    ("build", "layers", "last"),
    [
        (models.resnet18, 15, "layer3.1.bn2"),
        (lambda: timm.create_model("vit_base_patch16_224", embed_dim=12), 18, "blocks.8.norm2"),
        (lambda: models.VisionTransformer(32, 16, 12, 1, 4, 4), 18, "encoder.layers.encoder_layer_8.ln_2"),
    ],
    ids=["resnet", "timm vit", "torchvision vit"],
)
def test_the_top_of_the_network_stays_frozen(build, layers, last):
    model = made(SAR, Normalized(build(), (0, 0, 0), (1, 1, 1))).model
    trained = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    assert (len(trained), trained[-1]) == (2 * layers, f"network.{last}.bias")
