"""torchvision's and timm's models, each with its own normalization and preprocessing."""

import math
import re
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from datta_engine.core.errors import InputError, describe, suggest
from datta_engine.core.fetch import Published, fetch, sha256_of
from datta_engine.core.preprocessing import Preprocessing
from datta_engine.core.progress import Progress
from datta_engine.models.checkpoints import Checkpoint
from datta_engine.models.loaded import LoadedModel, Normalized
from datta_engine.models.zoo import RESNET50, RESNET50_TARGETS

_AUXILIARY_HEADS = {"googlenet": {"aux1": "fc2", "aux2": "fc2"}, "inception_v3": {"AuxLogits": "fc"}}
"""The heads that only training uses, each with the name of its last layer."""


def hub_file(url: str) -> tuple[Path, Published]:
    """Return where PyTorch keeps a download. By its convention, the name holds the checksum's first digits."""
    file = url.rpartition("/")[2]
    digits = re.search(r"-([0-9a-f]{8,})\.", file)
    return Path(torch.hub.get_dir(), "checkpoints", file), Published(url, digits[1] if digits else "")


def from_torchvision(name: str, checkpoint: Checkpoint | None, progress: Progress) -> LoadedModel:
    from torchvision import models

    architecture, _, tag = name.lower().partition(".")
    if architecture not in (known := models.list_models(models)):
        raise InputError(f"torchvision has no classifier {architecture!r}.{suggest(architecture, known)}")
    versions = models.get_model_weights(architecture).__members__
    if tag and tag.upper() not in versions:
        raise InputError(f"torchvision has no weights {tag!r} for {architecture}. It has {', '.join(versions)}.")
    weights = versions[tag.upper()] if tag else versions.get("IMAGENET1K_V1", versions["DEFAULT"])
    path, published = hub_file(weights.url)
    transforms = weights.transforms()
    side = transforms.crop_size[0]
    if checkpoint:
        network = checkpoint.build(lambda outputs: _untrained(architecture, outputs, side, checkpoint))
        as_published = bool(published.sha256) and sha256_of(checkpoint.path).startswith(published.sha256)
    else:
        fetch(published, path, progress)
        network, as_published = models.get_model(architecture, weights=weights), True
    exact = f"torchvision:{architecture}.{weights.name}"
    return LoadedModel(
        Normalized(network, transforms.mean, transforms.std),
        exact,
        side,
        RESNET50_TARGETS if as_published and exact == RESNET50 else None,
        preprocessing=Preprocessing(side, transforms.resize_size[0], transforms.interpolation.value),
    )


def _untrained(architecture: str, outputs: int, side: int, checkpoint: Checkpoint) -> nn.Module:
    from torchvision.models import get_model

    if architecture.startswith("vit_"):  # its position embedding depends on the side
        return get_model(architecture, num_classes=outputs, image_size=side)
    if architecture not in _AUXILIARY_HEADS:
        return get_model(architecture, num_classes=outputs)
    # Fine-tuning drops the auxiliary heads, replaces them, or leaves them with 1,000 outputs. Build what the file has.
    network = get_model(architecture, num_classes=outputs, init_weights=False)
    for head, last in _AUXILIARY_HEADS[architecture].items():
        if rows := checkpoint.rows(f"{head}.{last}.weight"):
            width = network.get_submodule(f"{head}.{last}").in_features
            setattr(network.get_submodule(head), last, nn.Linear(width, rows))
        else:
            setattr(network, head, None)
            network.aux_logits = False
    return network


def from_timm(name: str, checkpoint: Checkpoint | None) -> LoadedModel:
    from timm.models import create_model, is_model, list_models

    if ":" not in name and not is_model(name := name.lower()):
        raise InputError(f"timm has no model {name!r}.{suggest(name, list_models())}")
    try:
        if checkpoint:
            checkpoint.convert = _translate_for_timm
            network = checkpoint.build(lambda outputs: create_model(name, num_classes=outputs))
        else:
            network = create_model(name, pretrained=True)
    except InputError:
        raise
    except Exception as error:  # the hub's client raises many kinds
        by_hand = f", or give --checkpoint the model.safetensors from https://huggingface.co/timm/{name}"
        raise InputError(
            f"Could not load timm:{name} ({describe(error)[:200]}). Check the name{'' if checkpoint else by_hand}."
        ) from None
    if not getattr(network, "num_classes", 1):
        raise InputError(f"timm:{name} is a backbone with no classifier. Give fine-tuned weights with --checkpoint.")
    config = vars(network)["pretrained_cfg"]
    exact = ".".join(filter(None, (config.get("architecture", name), config.get("tag"))))
    labels = config.get("label_names")
    return LoadedModel(
        Normalized(network, config["mean"], config["std"]),
        f"timm:{exact}",
        config["input_size"][-1],
        preprocessing=timm_preprocessing(config),
        classes=list(map(str, labels)) if isinstance(labels, list) and not checkpoint else None,
    )


def timm_preprocessing(config: dict[str, Any]) -> Preprocessing:
    """Return what `timm.data.create_transform` does for a model's data config."""
    side = config["input_size"][-1]
    resize = math.floor(side / (config.get("crop_pct") or 0.875))
    fill = tuple(round(255 * value) for value in config["mean"])
    return Preprocessing(
        side, resize, config.get("interpolation") or "bicubic", config.get("crop_mode") or "center", fill
    )


def _translate_for_timm(state: dict[str, Any], model: nn.Module) -> dict[str, Any]:
    """Many of timm's model files have a function that reads the original authors' keys, and timm's older ones."""
    return sys.modules[type(model).__module__].checkpoint_filter_fn(state, model)
