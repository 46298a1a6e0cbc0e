"""What each data set implies when the user says nothing more: the paper's model, stream and rates."""

from dataclasses import dataclass
from typing import Any

from datta_engine.spec.registry import is_datta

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
ROBUST_THRESHOLD = 3.0
"""The robust detector's, at sensitivity 1. Chosen with scripts/tune_detector.py."""


@dataclass(frozen=True)
class Preset:
    values: dict[str, Any]
    """Settings that differ from the defaults in `Settings`."""
    by_method: dict[str, dict[str, Any]]
    """Further settings for single methods."""
    side: int | None
    """Of the images that a model gets. For a user's folder the model decides this, and the next."""
    outputs: int | None


def _trained(optimizer: str, **rates: float) -> dict[str, dict[str, Any]]:
    return {method: {"optimizer": optimizer, "lr": rate} for method, rate in rates.items()}


def _cifar_methods(bufr: float, **batch: int) -> dict[str, dict[str, Any]]:
    methods = _trained("adam", tent=1e-3, eata=1e-3, eta=1e-3, cotta=1e-3, rotta=1e-3, rmt=1e-3, roid=1e-3)
    methods |= _trained("adam", note=1e-4, delta=1e-3)  # DELTA has none published for CIFAR, and takes Tent's
    methods |= _trained("sgd", memo=5e-3) | _trained("plain-sgd", sar=1e-3, bufr=bufr)
    return methods | {name: methods[name] | batch for name in ("bufr", "roid")}


_IMAGENET_METHODS = {
    **_trained("sgd", tent=2.5e-4, eata=2.5e-4, eta=2.5e-4, cotta=1e-2, rmt=1e-2, memo=2.5e-4, roid=2.5e-4),
    **_trained("plain-sgd", sar=2.5e-4, delta=2.5e-4, bufr=2.5e-4),  # BUFR has none published for ImageNet
    **_trained("adam", rotta=1e-3, note=1e-4),
    "unmix-tns": {"batch_size": 16},
}
_IMAGENET = {
    **{"model": "resnet-50", "lr": 1e-5, "alpha": 0.75, "eata_penalty": 2000, "eata_similarity": 0.05},
    **{"cotta_confidence": 0.1, "cotta_restore": 0.001, "cotta_symmetric": True, "memo_views": 64, "unmix_batch": 16},
}
_CIFAR_100 = {"model": "resnext-29", "eata_similarity": 0.1, "cotta_confidence": 0.72}
_DEMO = {
    **{"model": "demo", "continual": True, "batch_size": 40, "rmt_warmup": 2000},
    **{"lr": 1e-3, "alpha": 0.25, "tau": 1.2, "short_window": 2, "long_window": 8},  # by scripts/tune_demo.py
}

PRESETS = {
    "demo": Preset(_DEMO, _cifar_methods(bufr=1e-2), 32, 10),
    "cifar10-c": Preset({"model": "wrn-28-10"}, _cifar_methods(bufr=1e-2, batch_size=200), 32, 10),
    "cifar100-c": Preset(_CIFAR_100, _cifar_methods(bufr=1e-1, batch_size=200), 32, 100),
    "imagenet-c": Preset(_IMAGENET | {"order": "sorted"}, _IMAGENET_METHODS, 224, 1000),
    "imagenet-r": Preset(_IMAGENET | {"domains": ("imagenet-r",)}, _IMAGENET_METHODS, 224, 1000),
    "imagenet-a": Preset(_IMAGENET | {"domains": ("imagenet-a",), "theta": 0.4}, _IMAGENET_METHODS, 224, 1000),
    "imagenet-d": Preset(_IMAGENET | {"domains": DOMAINNET[:-1]}, _IMAGENET_METHODS, 224, 1000),
    "folder": Preset(_IMAGENET | {"domains": ()}, _IMAGENET_METHODS, None, None),
}


def preset_values(dataset: str, method: str, continual: bool, model: str = "") -> dict[str, Any]:
    """The preset's settings for one method."""
    preset = PRESETS[dataset]
    paper_batch = {"batch_size": 40} if is_datta(method) and continual else {}
    table_6 = {"lr": 1e-5} if is_datta(method) and model.lower().startswith("resnet-18") else {}
    return paper_batch | preset.values | preset.by_method.get(method, {}) | table_6
