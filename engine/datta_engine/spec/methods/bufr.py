"""BUFR's online form. No rate is published for ImageNet, so it takes the usual one there."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Number
from datta_engine.spec.methods.shared import plain_sgd


class BUFRSettings(CommonSettings):
    bufr_temperature: Number = Field(0.05, gt=0, description="how softly values are binned.")


BUFR = MethodSpec(
    name="bufr",
    title="BUFR",
    code="bufr:BUFR",
    citation="Eastwood et al., ICLR 2022",
    summary="Trains the weights below the classifier to restore each feature's source histogram.",
    settings=BUFRSettings,
    presets={
        "cifar": plain_sgd(1e-2),
        "cifar10-c": {"batch_size": 200},
        "cifar100-c": {"lr": 1e-1, "batch_size": 200},
        "imagenet": plain_sgd(2.5e-4),
    },
    source="images",
    features=True,
    norms=["BatchNorm"],
    norms_optional=True,
    signals={"loss": "Loss", "feature_divergence": "Feature divergence", "logit_divergence": "Logit divergence"},
    rank=120,
)
