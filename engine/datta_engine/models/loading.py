"""From `--model` and `--checkpoint` to a network that takes RGB in [0, 1], and the exact name of its weights."""

import importlib.util
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from datta_engine.cache import cache_dir
from datta_engine.data.demo import FOLDER as DEMO_FOLDER
from datta_engine.errors import InputError, describe, suggest
from datta_engine.events import Progress
from datta_engine.fetch import Published, fetch, sha256_of
from datta_engine.models.checkpoints import fingerprint, load_checkpoint
from datta_engine.models.demo_net import demo_net
from datta_engine.models.zoo import ALIASES, RESNET50, RESNET50_TARGETS, ZOO, ZooModel
from datta_engine.settings import Settings


@dataclass
class LoadedModel:
    network: nn.Module
    name: str
    targets: Published | Path | None = None
    """DA-TTA's targets, if some were made for exactly these weights."""
    fingerprint: str = ""


class Normalized(nn.Module):
    """A network that expects normalized input, made to take RGB in [0, 1]."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network((images - self.mean) / self.std)
        return logits


def load_model(settings: Settings, classes: int, progress: Progress) -> LoadedModel:
    spec, checkpoint = ALIASES.get(settings.model.lower(), settings.model), settings.checkpoint
    kind, _, name = (part.strip() for part in spec.rpartition(":"))
    if kind.lower().endswith(".py"):
        model = _from_file(Path(kind).expanduser().absolute(), name, checkpoint)
    elif kind.lower() == "torchvision":
        model = _from_torchvision(name, classes, checkpoint, progress)
    elif spec.lower().startswith("timm:"):
        model = _from_timm(spec[5:].strip(), classes, checkpoint)
    elif spec.lower() in ZOO:
        model = _from_zoo(ZOO[spec.lower()], classes, settings, progress)
    elif spec.lower() == "demo":
        model = LoadedModel(demo_net(), "demo", None if checkpoint else DEMO_FOLDER / "targets.json")
        load_checkpoint(model.network, checkpoint or DEMO_FOLDER / "weights.safetensors")
    else:
        names = ["demo", *ZOO, "resnet-50"]
        raise InputError(
            f"There is no model {spec!r}.{suggest(spec, names)} "
            f"Give --model one of {', '.join(names)}, torchvision:NAME, timm:NAME or FILE.py:FUNCTION."
        )
    if checkpoint:
        model.name = f"{spec} with {checkpoint}"
    model.network.float().eval().requires_grad_(False)
    model.fingerprint = fingerprint(model.network)
    return model


def _from_zoo(entry: ZooModel, classes: int, settings: Settings, progress: Progress) -> LoadedModel:
    name = f"robustbench/{entry.dataset}/{entry.name}"
    if settings.checkpoint:
        network = entry.build(classes)
        load_checkpoint(network, settings.checkpoint)
        published = sha256_of(settings.checkpoint) == entry.weights.sha256
        return LoadedModel(network, name, entry.targets if published else None)
    if f"cifar{classes}" != entry.dataset:
        raise InputError(f"The weights of {settings.model} are for {entry.dataset}. Give your own with --checkpoint.")
    # RobustBench keeps its weights in ./models, and the DA-TTA authors' code in ./ckpt.
    roots = [settings.model_dir] if settings.model_dir else [Path("models"), Path("ckpt"), cache_dir() / "models"]
    paths = [root.absolute() / entry.dataset / "corruptions" / f"{entry.name}.pt" for root in roots]
    path = fetch(entry.weights, next(filter(Path.is_file, paths), paths[-1]), progress)
    network = entry.build(classes)
    load_checkpoint(network, path, entry.weights.by_hand(path))
    return LoadedModel(network, name, entry.targets)


def _from_torchvision(name: str, classes: int, checkpoint: Path | None, progress: Progress) -> LoadedModel:
    from torchvision import models

    architecture, _, tag = name.lower().partition(".")
    if architecture not in (known := models.list_models(models)):
        raise InputError(f"torchvision has no classifier {architecture!r}.{suggest(architecture, known)}")
    versions = models.get_model_weights(architecture).__members__
    if tag and tag.upper() not in versions:
        raise InputError(f"torchvision has no weights {tag!r} for {architecture}. It has {', '.join(versions)}.")
    weights = versions[tag.upper()] if tag else versions.get("IMAGENET1K_V1", versions["DEFAULT"])
    file = weights.url.rpartition("/")[2]
    digits = re.search(r"-([0-9a-f]{8,})\.", file)
    published = Published(weights.url, digits[1] if digits else "")
    if checkpoint:
        network = models.get_model(architecture, num_classes=classes)
        load_checkpoint(network, checkpoint)
        as_published = bool(digits) and sha256_of(checkpoint).startswith(published.sha256)
    else:
        fetch(published, Path(torch.hub.get_dir(), "checkpoints", file), progress)
        network, as_published = models.get_model(architecture, weights=weights), True
    exact, transforms = f"torchvision:{architecture}.{weights.name}", weights.transforms()
    targets = RESNET50_TARGETS if as_published and exact == RESNET50 else None
    return LoadedModel(Normalized(network, transforms.mean, transforms.std), exact, targets)


def _from_timm(name: str, classes: int, checkpoint: Path | None) -> LoadedModel:
    from timm.models import create_model, is_model, list_models

    if ":" not in name and not is_model(name := name.lower()):
        raise InputError(f"timm has no model {name!r}.{suggest(name, list_models())}")
    try:
        network = create_model(name, num_classes=classes) if checkpoint else create_model(name, pretrained=True)
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(
            f"Could not load timm:{name} ({describe(error)[:200]}). Check the name, or download model.safetensors "
            f"from https://huggingface.co/timm/{name} and give it with --checkpoint."
        ) from None
    if checkpoint:
        load_checkpoint(network, checkpoint)
    config = vars(network)["pretrained_cfg"]
    exact = ".".join(filter(None, (config.get("architecture", name), config.get("tag"))))
    return LoadedModel(Normalized(network, config["mean"], config["std"]), f"timm:{exact}")


def _from_file(path: Path, function: str, checkpoint: Path | None) -> LoadedModel:
    spec = importlib.util.spec_from_file_location(f"datta_user_{path.stem}", path)
    if not path.is_file() or not spec or not spec.loader:
        raise InputError(f"There is no Python file {path}. Give --model as FILE.py:FUNCTION.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        spec.loader.exec_module(module)
        network = getattr(module, function)() if hasattr(module, function) else None
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}:{function} raised {describe(error)}. Mend it, or check --model.") from None
    if not hasattr(module, function):
        raise InputError(f"{path} has no function {function!r}.{suggest(function, vars(module))}")
    if not isinstance(network, nn.Module):
        raise InputError(f"{path}:{function} returned {type(network).__name__}. It must return a torch.nn.Module.")
    if checkpoint:
        load_checkpoint(network, checkpoint)
    return LoadedModel(network, f"{path}:{function}")
