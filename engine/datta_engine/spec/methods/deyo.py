"""DeYO."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import ANY_NORM, MethodSpec
from datta_engine.spec.fields import Count, Number, Share
from datta_engine.spec.methods.shared import GROUP_NORM_RESNETS, VITS, adam, cifar_batches, for_models, plain_sgd


class DeYOSettings(CommonSettings):
    deyo_margin: Share = Field(0.5, description="learn from entropies below this share of ln K.")
    deyo_drop: Number = Field(0.2, ge=-1, le=1, description="learn where shuffled tiles lower the probability by more.")
    deyo_grid: Count = Field(4, ge=2, le=64, description="tiles along each side of an image.")


DEYO = MethodSpec(
    name="deyo",
    title="DeYO",
    code="deyo:DeYO",
    citation="Lee et al., ICLR 2024",
    summary="Runs Tent on the confident images whose prediction depends on the object's shape.",
    settings=DeYOSettings,
    presets={
        "cifar": adam(1e-3),
        **cifar_batches(200),
        "imagenet": plain_sgd(2.5e-4, deyo_drop=0.3),
        **for_models(GROUP_NORM_RESNETS, plain_sgd(2.5e-4, deyo_drop=0.2)),
        **for_models(VITS, plain_sgd(1e-3, deyo_drop=0.2)),
    },
    norms=ANY_NORM,
    signals={"loss": "Loss", "kept_share": "Kept share", "confident_share": "Confident share"},
    tuned=True,
    rank=150,
)
