"""The settings that several methods have, and short forms for their presets."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.fields import Count, Share


class SelectionSettings(CommonSettings):
    entropy_margin: Share = Field(0.4, description="learn from entropies below this share of ln K.")


class TeacherSettings(CommonSettings):
    teacher_momentum: Share = Field(0.999, description="how much of itself the teacher keeps at each step.")


class MemorySettings(CommonSettings):
    memory_size: Count = Field(64, ge=1, le=65_536, description="images in the memory, and images between two updates.")


def adam(lr: float, **others: object) -> dict[str, object]:
    return {"optimizer": "adam", "lr": lr, **others}


def sgd(lr: float, **others: object) -> dict[str, object]:
    """SGD with Nesterov's momentum."""
    return {"optimizer": "sgd", "lr": lr, **others}


def plain_sgd(lr: float, **others: object) -> dict[str, object]:
    """SGD with ordinary momentum."""
    return {"optimizer": "plain-sgd", "lr": lr, **others}
