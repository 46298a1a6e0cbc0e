"""T3A."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import Count


class T3ASettings(CommonSettings):
    t3a_supports: Count = Field(20, ge=1, description="the most feature vectors to keep for each class.")


T3A = MethodSpec(
    name="t3a",
    title="T3A",
    code="t3a:T3A",
    citation="Iwasawa and Matsuo, NeurIPS 2021",
    summary="Replaces the classifier's weights by the mean features of each class's most confident images.",
    settings=T3ASettings,
    features=True,
    trains=False,
    signals={"changed_share": "Changed share", "supports": "Supports"},
    rank=155,
)
