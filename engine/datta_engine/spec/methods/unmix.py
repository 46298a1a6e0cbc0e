"""UnMix-TNS."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Count


class UnMixSettings(CommonSettings):
    unmix_components: Count = Field(16, ge=1, le=4096, description="components in each layer.")
    unmix_batch: Count = Field(64, ge=1, description="the batch size at which they move by a tenth.")


UNMIX = MethodSpec(
    name="unmix-tns",
    title="UnMix-TNS",
    code="unmix:UnMixTNS",
    citation="Tomar et al., ICLR 2024",
    summary="Normalizes by a mixture of statistics, of which an image moves only the part like itself.",
    settings=UnMixSettings,
    presets={"imagenet": {"batch_size": 16, "unmix_batch": 16}},
    norms=["BatchNorm2d"],
    trains=False,
    signals={"mean_shift": "Mean shift", "variance_shift": "Variance shift", "components_used": "Components used"},
    rank=140,
)
