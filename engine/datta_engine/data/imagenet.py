"""ImageNet-C, streamed from its tree of `<corruption>/<severity>/<wnid>/<image>`. The tree may be partial."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datta_engine.data.base import Dataset, Indices, Pixels, entries, find_root, require_domains
from datta_engine.data.images import image_names, read_image
from datta_engine.errors import InputError
from datta_engine.events import Progress
from datta_engine.presets import CORRUPTIONS
from datta_engine.settings import Settings

_ARCHIVES = ("noise", "blur", "weather", "digital", "extra")
_LAYOUT = "It holds <corruption>/<severity>/<wnid>/*.JPEG, from https://zenodo.org/records/2235448"


@dataclass
class FileDomain:
    name: str
    labels: Indices
    folder: Path
    files: NDArray[np.bytes_]
    """Paths below `folder`, as one array: 50,000 `Path` objects would take ten times the memory."""
    side: int

    def read(self, indices: Indices) -> Pixels:
        return np.stack([read_image(self.folder / os.fsdecode(file), self.side) for file in self.files[indices]])


def imagenet_classes() -> tuple[dict[str, int], list[str]]:
    """Each wnid's label, which is its place among all 1,000 whatever is on disk, and each label's name."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo()
    wnids = info.label_names()
    names = [info.label_name_to_description(wnid).partition(",")[0] for wnid in wnids]
    return {wnid: label for label, wnid in enumerate(wnids)}, names


def _corruption_folders(root: Path) -> dict[str, Path]:
    """Users unpack the archives into the root, or each into a folder of its name."""
    top = entries(root)
    nested = {name: path for archive in _ARCHIVES if archive in top for name, path in entries(top[archive]).items()}
    return {name: path for name, path in (nested | top).items() if name in CORRUPTIONS and path.is_dir()}


def open_imagenet_c(settings: Settings, progress: Progress) -> Dataset:
    root = find_root(settings.data_dir, "ImageNet-C", lambda folder: bool(_corruption_folders(folder)), _LAYOUT)
    corruptions = _corruption_folders(root)
    at_severity = {name: path / str(settings.severity) for name, path in corruptions.items()}
    present = {name: path for name, path in at_severity.items() if path.is_dir()}
    if not present:
        found = sorted({name for path in corruptions.values() for name in entries(path)} & set("12345"))
        remedy = f"It has severity {', '.join(found)}: choose with --severity." if found else _LAYOUT
        raise InputError(f"{root} has nothing at severity {settings.severity}. {remedy}")
    require_domains(settings.domains, present, f"{root}, at severity {settings.severity},")

    labels, names = imagenet_classes()
    domains: list[FileDomain] = []
    for done, name in enumerate(settings.domains):
        progress("Listing ImageNet-C", done, len(settings.domains))
        domain = _list_domain(name, present[name], labels)
        if domains and np.array_equal(domain.files, domains[-1].files):  # as in the official tree
            domain.files, domain.labels = domains[-1].files, domains[-1].labels
        domains.append(domain)
    return Dataset(domains, names, 224)


def _list_domain(name: str, folder: Path, labels: dict[str, int]) -> FileDomain:
    files: list[bytes] = []
    classes: list[int] = []
    for wnid, path in entries(folder).items():
        if path.is_dir() and (images := image_names(path)):
            if wnid not in labels:
                raise InputError(f"{path} holds images, but its name is no wnid of ImageNet-1k. Rename or move it.")
            files += [os.fsencode(f"{path.name}/{image}") for image in images]
            classes += [labels[wnid]] * len(images)
    if not files:
        raise InputError(
            f"There are no images in {folder}/<wnid>/. Unpack that corruption, or leave it out of --domains."
        )
    return FileDomain(name, np.array(classes, dtype=np.int64), folder, np.array(files), 224)
