"""NEO."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Share


class NEOSettings(CommonSettings):
    neo_momentum: Share = Field(0.1, description="with --continual, a batch's share of the centre; 0 averages all.")


NEO = MethodSpec(
    name="neo",
    title="NEO",
    code="neo:NEO",
    citation="Murphy et al., arXiv 2510.05635",
    summary="Subtracts the mean of the test features before the classifier. It needs no backward pass.",
    settings=NEOSettings,
    features=True,
    trains=False,
    signals={"centre_length": "Centre length", "top_class_share": "Top class share"},
    rank=175,
)
