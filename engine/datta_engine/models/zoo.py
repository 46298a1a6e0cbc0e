"""The models that presets name, with their published weights and DA-TTA targets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from datta_engine.core.cache import cache_dir
from datta_engine.core.fetch import Published
from datta_engine.models.resnext import ResNeXt29
from datta_engine.models.wrn import WideResNet28

_AUTHORS = "https://raw.githubusercontent.com/WZq975/DA-TTA/47df1b0148726c8fa8f224b8f76d07c5e6de7401"
DRIVE = "https://drive.google.com/uc?id="


def _authors_targets(name: str, sha256: str) -> Published:
    advice = "Or go without it, with --source-stats bn."
    return Published(f"{_AUTHORS}/ckpt/source_distribution/{name}.json", sha256, advice)


WRN_TARGETS = _authors_targets("cifar10_Standard", "37ffe3570d0285088465c54ec6dbb24859de207c6da9cfffe5e179a1052bfba3")
RESNEXT_TARGETS = _authors_targets(
    "cifar100_Hendrycks2020AugMix_ResNeXt", "4f045bed26fbe8d6415271f3128ac066f183118edc1cdb6a7ae70ed6e3fc9ecc"
)
RESNET50_TARGETS = _authors_targets(
    "imagenet_resnet50", "a27f8124b70cc0f4f9c321e1b01a870d9322717f54611c529acf039311b5cfdb"
)
RESNET50 = "torchvision:resnet50.IMAGENET1K_V1"
"""The paper's ImageNet model. torchvision's default for this architecture is V2, which is another model."""
RESNET18 = "torchvision:resnet18.IMAGENET1K_V1"


@dataclass(frozen=True)
class ZooModel:
    build: Callable[[int], nn.Module]
    dataset: str
    """The data set that the published weights are for, and `name` their name, both as RobustBench has them."""
    name: str
    weights: Published
    targets: Published


ZOO = {
    "wrn-28-10": ZooModel(
        WideResNet28,
        "cifar10",
        "Standard",
        Published(
            f"{DRIVE}1t98aEuzeTL8P7Kpd5DIrCoCL21BNZUhC",
            "6ed1c75dad63e8ebdbef365020dd1a7eee5e79cf8a1438bd3bdc3b9c7aab3d44",
            "A browser names it natural.pt.tar: rename it, and do not unpack it. For other weights, use --checkpoint.",
        ),
        WRN_TARGETS,
    ),
    "resnext-29": ZooModel(
        ResNeXt29,
        "cifar100",
        "Hendrycks2020AugMix_ResNeXt",
        Published(f"{DRIVE}1ocnHbvDdOBLvgNr6K7vEYL08hUdkD1Rv"),
        RESNEXT_TARGETS,
    ),
}

ALIASES = {entry.name.lower(): name for name, entry in ZOO.items()} | dict.fromkeys(
    ("resnet-50", "standard_r50"), RESNET50
)


def weights_path(model_dir: Path | None, dataset: str, file: str) -> Path:
    """Where a file of RobustBench's zoo is, or else where it should go."""
    # RobustBench keeps its weights in ./models, and the DA-TTA authors' code in ./ckpt.
    roots = [model_dir] if model_dir else [Path("models"), Path("ckpt"), cache_dir() / "models"]
    paths = [root.absolute() / dataset / "corruptions" / file for root in roots]
    return next(filter(Path.is_file, paths), paths[-1])
