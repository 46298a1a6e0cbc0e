"""The settings that a run gets when the user gives only a data set and a method."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.registry import METHODS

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
"""The four corruptions that are kept for choosing hyper-parameters."""
CORRUPTIONS = TEST_CORRUPTIONS + EXTRA_CORRUPTIONS
DOMAINNET = ("clipart", "infograph", "painting", "real", "sketch", "quickdraw")
"""ImageNet-D's domains. The paper leaves out the last."""


@dataclass(frozen=True)
class Preset:
    """What a data set implies for every method. A method's `MethodSpec` adds to it."""

    family: Literal["cifar", "imagenet"]
    """Which of a method's published settings suit the data set."""
    values: dict[str, Any]
    """The settings that differ from their defaults. Its `lr` is for a method that declares none."""
    side: int | None
    """The side of its images in pixels, or None where the model decides."""
    outputs: int | None
    """How many outputs its models have, or None where the model decides."""


_IMAGENET = {"model": "resnet-50", "lr": 1e-5}

PRESETS = {
    "demo": Preset("cifar", {"model": "demo", "continual": True, "batch_size": 40, "lr": 1e-3}, 32, 10),
    "cifar10-c": Preset("cifar", {"model": "wrn-28-10"}, 32, 10),
    "cifar100-c": Preset("cifar", {"model": "resnext-29"}, 32, 100),
    "imagenet-c": Preset("imagenet", _IMAGENET | {"order": "sorted"}, 224, 1000),
    "imagenet-r": Preset("imagenet", _IMAGENET | {"domains": ("imagenet-r",)}, 224, 1000),
    "imagenet-a": Preset("imagenet", _IMAGENET | {"domains": ("imagenet-a",)}, 224, 1000),
    "imagenet-d": Preset("imagenet", _IMAGENET | {"domains": DOMAINNET[:-1]}, 224, 1000),
    "folder": Preset("imagenet", _IMAGENET | {"domains": ()}, None, None),
    "input": Preset("imagenet", _IMAGENET | {"domains": (), "order": "given", "continual": True}, None, None),
}


def preset_values(dataset: str, spec: MethodSpec, continual: bool, model: str = "") -> dict[str, Any]:
    """Return the preset for a run of one method.

    It also has the other methods' own settings, so that a run's config.json still suits the data set when it is
    given another `--method`.
    """
    values = dict(PRESETS[dataset].values)
    for other in reversed(METHODS.values()):
        if other is not spec:
            declared = method_preset(dataset, other, continual, model)
            values |= {name: declared[name] for name in other.own_settings if name in declared}
    if spec.code:  # where two methods share a setting, the chosen one's default goes before the other's preset
        values |= {name: info.default for name, info in spec.own_settings.items() if name in values}
    chosen = method_preset(dataset, spec, continual, model)
    return values | {name: value for name, value in chosen.items() if spec.code or name not in spec.own_settings}


def method_preset(dataset: str, spec: MethodSpec, continual: bool, model: str = "") -> dict[str, Any]:
    """Return the values that the method itself declares for such a run."""
    keys = ["all", PRESETS[dataset].family, dataset]
    if continual:
        keys.append("continual")
    keys += [key for key in spec.presets if key.startswith("model:") and fnmatchcase(f"model:{model.lower()}", key)]
    tables: list[Mapping[str, Any]] = [spec.presets[key] for key in keys if key in spec.presets]
    return {name: value for table in tables for name, value in table.items()}


def unknown_preset_keys(spec: MethodSpec) -> list[str]:
    """Return the keys of a spec's presets that fit no run."""
    known = {"all", "continual", *PRESETS, *(preset.family for preset in PRESETS.values())}
    return [key for key in spec.presets if key not in known and not key.startswith("model:")]
