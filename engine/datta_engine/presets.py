"""What each data set implies when the user says nothing more: the paper's model, stream and rates."""

from dataclasses import dataclass
from typing import Any

TEST_CORRUPTIONS = (
    "brightness",
    "glass_blur",
    "jpeg_compression",
    "contrast",
    "defocus_blur",
    "impulse_noise",
    "motion_blur",
    "snow",
    "zoom_blur",
    "frost",
    "pixelate",
    "gaussian_noise",
    "elastic_transform",
    "shot_noise",
    "fog",
)
"""The 15 corruptions that scores are reported on, in the paper's order."""
EXTRA_CORRUPTIONS = ("speckle_noise", "gaussian_blur", "spatter", "saturate")
"""The four that are kept for choosing hyper-parameters."""
CORRUPTIONS = TEST_CORRUPTIONS + EXTRA_CORRUPTIONS


@dataclass(frozen=True)
class Preset:
    values: dict[str, Any]
    """Settings that differ from the defaults in `Settings`."""
    by_method: dict[str, dict[str, Any]]
    """Further settings for single methods."""


_CIFAR_METHODS: dict[str, dict[str, Any]] = {"tent": {"lr": 1e-3}}
_IMAGENET_METHODS: dict[str, dict[str, Any]] = {"tent": {"lr": 2.5e-4, "optimizer": "sgd"}}

PRESETS = {
    # scripts/tune_demo.py chose the demo's DA-TTA settings.
    "demo": Preset({"model": "demo", "continual": True, "batch_size": 40, "lr": 1e-3, "alpha": 0.25}, _CIFAR_METHODS),
    "cifar10-c": Preset({"model": "wrn-28-10"}, _CIFAR_METHODS),
    "cifar100-c": Preset({"model": "resnext-29"}, _CIFAR_METHODS),
    "imagenet-c": Preset({"model": "resnet-50", "order": "sorted", "lr": 1e-5, "alpha": 0.75}, _IMAGENET_METHODS),
}


def preset_values(dataset: str, method: str, continual: bool) -> dict[str, Any]:
    """The preset's settings for one method."""
    preset = PRESETS[dataset]
    paper_batch = {"batch_size": 40} if method == "datta" and continual else {}
    return paper_batch | preset.values | preset.by_method.get(method, {})
