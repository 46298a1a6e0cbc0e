"""Reads a stream's batches and puts them on the device."""

import os
from collections.abc import Generator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from datta_engine.data.imagenet import FileDomain
from datta_engine.data.stream import Part, Stream
from datta_engine.errors import InputError


def to_input(pixels: Tensor, device: torch.device) -> Tensor:
    """From bytes shaped (count, height, width, 3) to what a model takes. Bytes travel, and the device converts."""
    return pixels.to(device, non_blocking=device.type == "cuda").permute(0, 3, 1, 2).contiguous() / 255


class _Parts(Dataset[Tensor | InputError]):
    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: int) -> Tensor | InputError:
        part = self._parts[index]
        try:
            return torch.from_numpy(part.domain.read(part.indices))
        except InputError as error:  # if raised in a worker, its message would be wrapped in a traceback
            return error


def load_batches(stream: Stream, device: torch.device, workers: int | None) -> Generator[Tensor, None, None]:
    """Yield each batch. Workers read ahead, across domain boundaries too."""
    if not isinstance(stream.parts[0].domain, FileDomain):
        workers = 0  # arrays are read faster than a process could hand them over
    elif workers is None:  # on a CPU the step is a thousand times the decoding, and needs every core
        workers = 0 if device.type == "cpu" else min(_cores() - 1, 14)
    loader = DataLoader(
        _Parts(stream.parts),
        batch_size=None,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )
    for pixels in loader:
        if isinstance(pixels, InputError):
            raise pixels
        yield to_input(pixels, device)


def _cores() -> int:
    """The cores that this process may use, which under a scheduler is not the machine's count."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
