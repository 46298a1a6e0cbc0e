"""FOA."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Count, Number


class FOASettings(CommonSettings):
    foa_prompts: Count = Field(3, ge=1, le=16, description="prompt tokens to search for.")
    foa_population: Count = Field(27, ge=3, le=1024, description="new prompts to try on each batch.")
    foa_weight: Number = Field(0.4, ge=0, description="λ: the weight of the distance to the source's statistics.")


FOA = MethodSpec(
    name="foa",
    title="FOA",
    code="foa:FOA",
    citation="Niu et al., ICML 2024",
    summary="Searches for prompt tokens with CMA-ES. It needs no backward pass.",
    settings=FOASettings,
    presets={"imagenet-r": {"foa_weight": 0.2}},
    source="images",
    features=True,
    norms=["LayerNorm"],
    backbones="ViTs with a class token",
    trains=False,
    signals={"fitness": "Fitness", "distance": "Source distance", "step_size": "Step size"},
    rank=185,
)
