"""`--source-data`: clean images from the domain that the model was trained on."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from datta_engine.core.bundled import DEMO_FOLDER
from datta_engine.core.errors import InputError
from datta_engine.data import demo
from datta_engine.data.base import Domain, Indices, MemoryDomain, Pixels
from datta_engine.data.class_maps import outputs_of
from datta_engine.data.clean_cifar import find_clean_cifar
from datta_engine.data.images import FileDomain, find_images
from datta_engine.data.stream import Stream
from datta_engine.spec.presets import PRESETS
from datta_engine.spec.settings import Settings


@dataclass
class SourceImages:
    domain: Domain
    chosen: Indices
    origin: str
    key: str
    """Changes with the files, and with the choice among them."""

    def __len__(self) -> int:
        return len(self.chosen)

    def batches(self, size: int) -> Iterator[Pixels]:
        return (self.domain.read(self.chosen[start : start + size]) for start in range(0, len(self), size))

    def labelled(self, stream: Stream) -> tuple[Indices, Indices]:
        """The chosen images of the run's classes, and the output that each should get. Folders name the classes."""
        if not isinstance(self.domain, FileDomain):
            return self.chosen, self.domain.labels[self.chosen]
        folders, places = np.unique([self.domain.path(index).parent.name for index in self.chosen], return_inverse=True)
        labels = np.array(outputs_of(folders.tolist(), stream))[places]
        return self.chosen[labels >= 0], labels[labels >= 0]


def open_source(folder: Path | None, settings: Settings, side: int) -> SourceImages:
    """Every image below `folder`, or the training images of a clean CIFAR set in it. Without one, the demo's."""
    domain: Domain
    if not folder:
        folder, files = DEMO_FOLDER, [DEMO_FOLDER / "source.npz"]
        grey, labels = demo.read_images("source")
        domain = MemoryDomain("source", labels, demo.as_rgb(grey))
    elif cifar := find_clean_cifar(folder, PRESETS[settings.dataset].outputs):
        if side != 32:
            raise InputError(f"{cifar.root} holds 32×32 images, but the run's are {side}×{side}. Check --source-data.")
        pixels, labels = cifar.read("train")
        domain, files, folder = MemoryDomain("source", labels, pixels), cifar.files("train"), cifar.root
    elif files := find_images(folder):
        names = np.array([os.fsencode(file.relative_to(folder)) for file in files])
        domain = FileDomain("source", np.zeros(len(files), np.int64), folder, names, side)
    else:
        raise InputError(f"There are no images in {folder}. Give --source-data a folder of clean images.")

    count = len(domain.labels)
    if (wanted := settings.source_samples or count) > count:
        raise InputError(f"--source-samples asks for {wanted} images, but {folder} has {count}. Ask for fewer.")
    key = hashlib.sha256(f"{side} {wanted}".encode())
    for file in files:
        try:
            stat = file.stat()
        except OSError as error:
            raise InputError(f"Cannot read the image {file} ({error.strerror}). Replace or remove it.") from None
        key.update(bytes(file) + f" {stat.st_size} {stat.st_mtime_ns}".encode())
    chosen = np.sort(np.random.default_rng(0).permutation(count)[:wanted])
    return SourceImages(domain, chosen, f"{wanted} images in {folder}", key.hexdigest())
