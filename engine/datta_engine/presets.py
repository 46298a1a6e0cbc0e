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
DOMAINNET = ("clipart", "infograph", "painting", "real", "sketch", "quickdraw")
"""The paper leaves out the last."""


@dataclass(frozen=True)
class Preset:
    values: dict[str, Any]
    """Settings that differ from the defaults in `Settings`."""
    by_method: dict[str, dict[str, Any]]
    """Further settings for single methods."""
    side: int | None
    """Of the images that a model gets. For a user's folder the model decides this, and the next."""
    outputs: int | None


_CIFAR_METHODS: dict[str, dict[str, Any]] = {"tent": {"lr": 1e-3}}
_IMAGENET_METHODS: dict[str, dict[str, Any]] = {"tent": {"lr": 2.5e-4, "optimizer": "sgd"}}
_IMAGENET = {"model": "resnet-50", "lr": 1e-5, "alpha": 0.75}
_DEMO = {"lr": 1e-3, "alpha": 0.25, "tau": 1.2, "short_window": 2, "long_window": 8}
"""Chosen by scripts/tune_demo.py."""

PRESETS = {
    "demo": Preset({"model": "demo", "continual": True, "batch_size": 40} | _DEMO, _CIFAR_METHODS, 32, 10),
    "cifar10-c": Preset({"model": "wrn-28-10"}, _CIFAR_METHODS, 32, 10),
    "cifar100-c": Preset({"model": "resnext-29"}, _CIFAR_METHODS, 32, 100),
    "imagenet-c": Preset(_IMAGENET | {"order": "sorted"}, _IMAGENET_METHODS, 224, 1000),
    "imagenet-r": Preset(_IMAGENET | {"domains": ("imagenet-r",)}, _IMAGENET_METHODS, 224, 1000),
    "imagenet-a": Preset(_IMAGENET | {"domains": ("imagenet-a",), "theta": 0.4}, _IMAGENET_METHODS, 224, 1000),
    "imagenet-d": Preset(_IMAGENET | {"domains": DOMAINNET[:-1]}, _IMAGENET_METHODS, 224, 1000),
    "folder": Preset(_IMAGENET | {"domains": ()}, _IMAGENET_METHODS, None, None),
}


def preset_values(dataset: str, method: str, continual: bool, model: str = "") -> dict[str, Any]:
    """The preset's settings for one method."""
    preset = PRESETS[dataset]
    paper_batch = {"batch_size": 40} if method == "datta" and continual else {}
    table_6 = {"lr": 1e-5} if method == "datta" and model.lower().startswith("resnet-18") else {}
    return paper_batch | preset.values | preset.by_method.get(method, {}) | table_6
