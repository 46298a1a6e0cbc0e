"""Decides which of a model's outputs each of a user's class folders stands for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from datta_engine.core.errors import InputError, some, suggest
from datta_engine.data.base import Dataset
from datta_engine.data.folder import natural, plain
from datta_engine.data.imagenet import imagenet_classes
from datta_engine.data.images import FileDomain
from datta_engine.data.stream import Stream

_IMAGENET = 1000


def fit_folder(dataset: Dataset, given: Sequence[str] | None, outputs: int, side: int) -> Dataset:
    """The folder as a model with this many outputs sees it."""
    places, names, notices = map_classes(dataset.classes, given, outputs)
    table = np.array(places or [0], np.int64)
    listed = cast(Sequence[FileDomain], dataset.domains)
    domains = [replace(domain, labels=table[domain.labels], side=side) for domain in listed]
    return replace(dataset, domains=domains, classes=names, side=side, notices=(*dataset.notices, *notices))


def map_classes(
    folders: Sequence[str], given: Sequence[str] | None, outputs: int
) -> tuple[list[int], list[str], list[str]]:
    """The output of each of the sorted `folders`, the name of each output, and what to tell the user."""
    if given:
        if len(given) != outputs:
            raise InputError(
                f"--classes has {len(given)} names, from {given[0]!r} to {given[-1]!r}, but the model has {outputs} "
                "outputs. Give one name for each, in order, with no heading."
            )
        return _by_list(folders, given), list(given), []
    wnids, names = imagenet_classes() if outputs == _IMAGENET else ({}, [f"class {n}" for n in range(outputs)])
    strangers = [name for name in folders if name[:9].lower() not in wnids or name[9:10].isdigit()]
    if not strangers:
        return [wnids[name[:9].lower()] for name in folders], names, []
    if len(folders) == outputs:
        notices = []
        if list(folders) != sorted(folders, key=natural):
            notices.append(
                "The classes are in the order of torchvision's ImageFolder, where capitals come first and 10 before 2: "
                f"{some(folders)}. If the model was trained in another, give --classes."
            )
        return list(range(outputs)), list(folders), notices
    raise InputError(
        f"The {len(folders)} class folders cannot be matched to the model's {outputs} outputs, as with "
        f"{some(strangers, 3)}. Give --classes a file with the class of each output, one a line"
        f"{', or name the folders by wnid' if wnids else ''}. If they are unlabelled domains, use --no-labels."
    )


def outputs_of(folders: Sequence[str], stream: Stream) -> list[int]:
    """The output of each of the sorted class `folders` of source images, or -1 for one that a mask leaves out."""
    imagenet = stream.mask is not None or stream.class_of_output is not None
    try:
        if not imagenet and {*map(plain, folders)} <= {*map(plain, stream.classes)}:
            return _by_list(folders, stream.classes)
        outputs = map_classes(folders, None, _IMAGENET if imagenet else len(stream.classes))[0]
    except InputError:
        raise InputError(
            f"This method needs labels, and the folders in --source-data ({some(folders, 3)}) are not the run's "
            "classes. Give one folder a class, named by its wnid or by its name."
        ) from None
    kept = {} if stream.mask is None else {output: place for place, output in enumerate(stream.mask.tolist())}
    return [kept.get(output, -1) for output in outputs] if kept else outputs


def _by_list(folders: Sequence[str], given: Sequence[str]) -> list[int]:
    outputs: dict[str, list[int]] = {}
    for output, name in enumerate(given):
        outputs.setdefault(plain(name), []).append(output)
    if unknown := [name for name in folders if plain(name) not in outputs]:
        raise InputError(
            f"--classes does not name the folders {some(unknown)}.{suggest(unknown[0], given)} Rename or move them, "
            "or mend the list, which should hold names alone."
        )
    if twice := [name for name in folders if len(outputs[plain(name)]) > 1]:
        raise InputError(f"--classes names {some(twice)} more than once. Give each output a name of its own.")
    return [outputs[plain(name)][0] for name in folders]
