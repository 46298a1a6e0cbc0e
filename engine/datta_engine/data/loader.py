"""Reads a stream's batches and puts them on the device."""

import os
from collections.abc import Generator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from datta_engine.data.imagenet import FileDomain
from datta_engine.data.stream import Part, Stream
from datta_engine.errors import InputError
from datta_engine.settings import Settings
from datta_engine.thumbnails import pack_thumbnails


def to_input(pixels: Tensor, device: torch.device) -> Tensor:
    """From bytes shaped (count, height, width, 3) to what a model takes. Bytes travel, and the device converts."""
    return pixels.to(device, non_blocking=device.type == "cuda").permute(0, 3, 1, 2).contiguous() / 255


class _Parts(Dataset[tuple[Tensor, bytes] | InputError]):
    def __init__(self, parts: list[Part], thumbnails: int) -> None:
        self._parts, self._thumbnails = parts, thumbnails

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: int) -> tuple[Tensor, bytes] | InputError:
        part = self._parts[index]
        try:
            pixels = part.domain.read(part.indices)
        except InputError as error:  # if raised in a worker, its message would be wrapped in a traceback
            return error
        return torch.from_numpy(pixels), pack_thumbnails(pixels, self._thumbnails)


def load_batches(
    stream: Stream, device: torch.device, settings: Settings
) -> Generator[tuple[Tensor, bytes], None, None]:
    """Yield each batch with its thumbnails. Workers read ahead, across domain boundaries too."""
    workers = settings.workers
    if not isinstance(stream.parts[0].domain, FileDomain):
        workers = 0  # arrays are read faster than a process could hand them over
    elif workers is None:  # on a CPU the step is a thousand times the decoding, and needs every core
        workers = 0 if device.type == "cpu" else min(_cores() - 1, 14)
    loader = DataLoader(
        _Parts(stream.parts, settings.thumbnails),
        batch_size=None,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )
    for loaded in loader:
        if isinstance(loaded, InputError):
            raise loaded
        yield to_input(loaded[0], device), loaded[1]


def _cores() -> int:
    """The cores that this process may use, which under a scheduler is not the machine's count."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
