"""torchvision's and timm's models, each behind its own mean and standard deviation."""

import re
from pathlib import Path

import torch

from datta_engine.core.errors import InputError, describe, suggest
from datta_engine.core.fetch import Published, fetch, sha256_of
from datta_engine.core.progress import Progress
from datta_engine.models.checkpoints import build_for
from datta_engine.models.loaded import LoadedModel, Normalized
from datta_engine.models.zoo import RESNET50, RESNET50_TARGETS


def hub_file(url: str) -> tuple[Path, Published]:
    """Where PyTorch keeps a download. By its convention, the name holds the checksum's first digits."""
    file = url.rpartition("/")[2]
    digits = re.search(r"-([0-9a-f]{8,})\.", file)
    return Path(torch.hub.get_dir(), "checkpoints", file), Published(url, digits[1] if digits else "")


def from_torchvision(name: str, checkpoint: Path | None, progress: Progress) -> LoadedModel:
    from torchvision import models

    architecture, _, tag = name.lower().partition(".")
    if architecture not in (known := models.list_models(models)):
        raise InputError(f"torchvision has no classifier {architecture!r}.{suggest(architecture, known)}")
    versions = models.get_model_weights(architecture).__members__
    if tag and tag.upper() not in versions:
        raise InputError(f"torchvision has no weights {tag!r} for {architecture}. It has {', '.join(versions)}.")
    weights = versions[tag.upper()] if tag else versions.get("IMAGENET1K_V1", versions["DEFAULT"])
    path, published = hub_file(weights.url)
    if checkpoint:
        network = build_for(checkpoint, lambda outputs: models.get_model(architecture, num_classes=outputs))
        as_published = bool(published.sha256) and sha256_of(checkpoint).startswith(published.sha256)
    else:
        fetch(published, path, progress)
        network, as_published = models.get_model(architecture, weights=weights), True
    exact, transforms = f"torchvision:{architecture}.{weights.name}", weights.transforms()
    targets = RESNET50_TARGETS if as_published and exact == RESNET50 else None
    return LoadedModel(Normalized(network, transforms.mean, transforms.std), exact, transforms.crop_size[0], targets)


def from_timm(name: str, checkpoint: Path | None) -> LoadedModel:
    from timm.models import create_model, is_model, list_models

    if ":" not in name and not is_model(name := name.lower()):
        raise InputError(f"timm has no model {name!r}.{suggest(name, list_models())}")
    try:
        if checkpoint:
            network = build_for(checkpoint, lambda outputs: create_model(name, num_classes=outputs))
        else:
            network = create_model(name, pretrained=True)
    except InputError:
        raise
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(
            f"Could not load timm:{name} ({describe(error)[:200]}). Check the name, or download model.safetensors "
            f"from https://huggingface.co/timm/{name} and give it with --checkpoint."
        ) from None
    config = vars(network)["pretrained_cfg"]
    exact = ".".join(filter(None, (config.get("architecture", name), config.get("tag"))))
    return LoadedModel(Normalized(network, config["mean"], config["std"]), f"timm:{exact}", config["input_size"][-1])
