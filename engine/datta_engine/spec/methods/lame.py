"""LAME."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Count


class LAMESettings(CommonSettings):
    lame_neighbours: Count = Field(5, ge=1, description="the neighbour whose distance sets the bandwidth.")


LAME = MethodSpec(
    name="lame",
    title="LAME",
    code="lame:LAME",
    citation="Boudiaf et al., CVPR 2022",
    summary="Pulls each prediction toward those of its neighbours in the batch.",
    settings=LAMESettings,
    features=True,
    trains=False,
    signals={"changed_share": "Changed share", "bandwidth": "Bandwidth", "rounds": "Rounds"},
    rank=50,
)
