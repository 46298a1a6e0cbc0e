"""DELTA. No rate is published for CIFAR, so it takes Tent's there."""

from typing import Annotated, Literal

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Folded, Share
from datta_engine.spec.methods.shared import adam, plain_sgd


class DELTASettings(CommonSettings):
    delta_loss: Annotated[Literal["tent", "weighted", "pseudo-label"], Folded] = Field(
        "tent", description="the loss that it reweights."
    )
    delta_momentum: Share = Field(0.95, description="how much its statistics and class frequencies keep.")


DELTA = MethodSpec(
    name="delta",
    title="DELTA",
    code="delta:DELTA",
    citation="Zhao et al., ICLR 2023",
    summary="Runs Tent with batch renormalization, and gives rarely predicted classes more weight.",
    settings=DELTASettings,
    presets={"cifar": adam(1e-3), "imagenet": plain_sgd(2.5e-4)},
    norms=["BatchNorm2d"],
    signals={"loss": "Loss", "top_class_share": "Top class share", "kept_share": "Kept share"},
    first_batch=True,
    rank=110,
)
