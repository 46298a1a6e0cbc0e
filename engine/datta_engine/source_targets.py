"""Finds DA-TTA's source targets for an experiment: the user's, the published ones, or the model's own."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from datta_engine.cache import cache_dir
from datta_engine.data.images import find_images, read_image
from datta_engine.data.loader import to_input
from datta_engine.errors import InputError
from datta_engine.events import Progress
from datta_engine.fetch import Published, fetch, sha256_of
from datta_engine.methods.layers import Norm
from datta_engine.methods.targets import Targets, derive_targets, measure_targets, read_targets, write_targets
from datta_engine.models.loading import LoadedModel
from datta_engine.models.resnext import ResNeXt29
from datta_engine.models.zoo import RESNEXT_TARGETS
from datta_engine.settings import Settings

_BATCH = 32


def find_targets(
    settings: Settings,
    model: LoadedModel,
    layers: list[Norm],
    example: Tensor,
    progress: Progress,
    notify: Callable[[str], None],
) -> Targets:
    if settings.source_data:
        return _from_images(settings.source_data, model, example, progress)
    if settings.source_stats == "bn":
        return derive_targets(layers)
    if settings.source_stats:
        path = Path(settings.source_stats)
    elif isinstance(model.targets, Published):
        path = fetch(model.targets, cache_dir() / "targets" / model.targets.url.rpartition("/")[2], progress)
    elif model.targets:
        return replace(read_targets(model.targets), origin="those that come with the model")
    else:
        notify(
            "No source targets are known for these weights, so they are derived from the model's BatchNorm layers "
            "(--source-stats bn). To use others, give --source-data or --source-stats."
        )
        return derive_targets(layers)
    targets = read_targets(path)
    if isinstance(model.network, ResNeXt29) and sha256_of(path) == RESNEXT_TARGETS.sha256:
        model.network.mu.fill_(0)
        model.network.sigma.fill_(1)
        notify("The model's input normalization is off, as the authors' targets for ResNeXt-29 assume.")
    return targets


def _from_images(folder: Path, model: LoadedModel, example: Tensor, progress: Progress) -> Targets:
    files, side = find_images(folder), example.shape[-1]
    if not files:
        raise InputError(f"There are no images in {folder}. Give --source-data a folder of clean images.")

    def batches() -> Iterator[Tensor]:
        for done in range(0, len(files), _BATCH):
            progress("Measuring source targets", done, len(files))
            pixels = np.stack([read_image(file, side) for file in files[done : done + _BATCH]])
            yield to_input(torch.from_numpy(pixels), example.device)

    # The answer for a made-up image stands for what is not in the weights: the model's code and its mean and std.
    with torch.no_grad():
        ramp = torch.linspace(0, 1, example[:1].numel(), device=example.device).view(example[:1].shape)
        response = model.network(ramp).cpu().numpy().round(2) + 0.0
    key = hashlib.sha256(f"{model.fingerprint} {side} ".encode() + response.tobytes())
    for file in files:
        stat = file.stat()
        key.update(bytes(file) + f" {stat.st_size} {stat.st_mtime_ns}".encode())
    cached = cache_dir() / "targets" / f"{key.hexdigest()}.json"
    try:
        targets = read_targets(cached)
    except InputError:  # not there, or damaged
        targets = measure_targets(model.network, batches())
        with suppress(OSError):  # the run does not depend on the cache
            write_targets(targets, cached)
    return replace(targets, origin=f"{len(files)} images in {folder}")
