"""SAR."""

from pydantic import Field

from datta_engine.spec.declaration import ANY_NORM, MethodSpec
from datta_engine.spec.fields import Number
from datta_engine.spec.methods.shared import GROUP_NORM_RESNETS, SWINS, VITS, SelectionSettings, for_models, plain_sgd


class SARSettings(SelectionSettings):
    sar_radius: Number = Field(0.05, ge=0, description="the length of the sharpness-seeking step.")
    sar_recovery: Number = Field(0.2, ge=0, description="reset when the running loss falls below this.")


SAR = MethodSpec(
    name="sar",
    title="SAR",
    code="sar:SAR",
    citation="Niu et al., ICLR 2023",
    summary="Runs sharpness-aware Tent on confident images, and restores the weights after a collapse.",
    settings=SARSettings,
    presets={
        "cifar": plain_sgd(1e-3),
        "imagenet": plain_sgd(2.5e-4),
        **for_models(GROUP_NORM_RESNETS, plain_sgd(2.5e-4)),
        **for_models(VITS + SWINS, plain_sgd(1e-3)),
    },
    norms=ANY_NORM,
    signals={"loss": "Loss", "kept_share": "Kept share", "running_loss": "Running loss"},
    resets="by itself",
    tuned=True,
    rank=40,
)
