"""The settings that several methods have, and short forms for their presets."""

from pydantic import Field

from datta_engine.spec.common import CommonSettings
from datta_engine.spec.fields import Count, Share

VITS = ("*:vit_*", "*:deit*", "hf:*/vit-*", "hf:*/deit-*")
SWINS = ("*:swin_*", "*:swinv2_*", "hf:*/swin*")
CONVNEXTS = ("*:convnext*", "hf:*/convnext*")
GROUP_NORM_RESNETS = ("*:resnet*_gn*",)
"""Patterns for `--model`, in timm's, torchvision's and Hugging Face's names."""


class SelectionSettings(CommonSettings):
    entropy_margin: Share = Field(0.4, description="learn from entropies below this share of ln K.")


class TeacherSettings(CommonSettings):
    teacher_momentum: Share = Field(0.999, description="how much of itself the teacher keeps at each step.")


class MemorySettings(CommonSettings):
    memory_size: Count = Field(
        64, ge=1, le=65_536, description="images in the memory; in RoTTA and NOTE, also between two updates."
    )


def adam(lr: float, **others: object) -> dict[str, object]:
    return {"optimizer": "adam", "lr": lr, **others}


def sgd(lr: float, **others: object) -> dict[str, object]:
    """SGD with Nesterov's momentum."""
    return {"optimizer": "sgd", "lr": lr, **others}


def plain_sgd(lr: float, **others: object) -> dict[str, object]:
    """SGD with ordinary momentum."""
    return {"optimizer": "plain-sgd", "lr": lr, **others}


def for_models(patterns: tuple[str, ...], values: dict[str, object]) -> dict[str, dict[str, object]]:
    """Return presets that give these values to every model that fits one of the patterns."""
    return {f"model:{pattern}": values for pattern in patterns}


def cifar_batches(size: int) -> dict[str, dict[str, object]]:
    """Return presets that set the batch size on CIFAR-10-C and CIFAR-100-C. The demo keeps its own."""
    return {dataset: {"batch_size": size} for dataset in ("cifar10-c", "cifar100-c")}
