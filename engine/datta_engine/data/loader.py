"""Reads a stream's batches and puts them on the device."""

import mmap
import os
import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from datta_engine.core.errors import InputError
from datta_engine.data.batching import Part
from datta_engine.record.thumbnails import pack_thumbnails
from datta_engine.spec.settings import Settings

Loaded = tuple[Tensor, bytes]
"""A batch's images, and its thumbnails."""
_AHEAD = 2
"""Batches that each worker may have in hand."""


def to_input(pixels: Tensor, device: torch.device) -> Tensor:
    """From bytes shaped (count, height, width, 3) to what a model takes. Bytes travel, and the device converts."""
    return pixels.to(device).permute(0, 3, 1, 2).contiguous() / 255


def load_batches(
    parts: list[Part], side: int, device: torch.device, settings: Settings
) -> Generator[Loaded, None, None]:
    """Yield the images of each part. Workers read ahead, across domain boundaries too."""
    workers = min(_workers(side, device, settings), len(parts))
    pinned = bool(workers) and device.type == "cuda" and settings.backend == "fast"
    with ExitStack() as stack:
        if workers:
            ring = _Ring(parts, side, workers, settings.thumbnails)
            batches = _from_workers(ring, workers, device if pinned else None, stack)
        else:
            batches = (_read(part, settings.thumbnails) for part in parts)
        for pixels, thumbnails in _uploaded(batches, device) if pinned else batches:
            yield to_input(pixels, device), thumbnails


def _workers(side: int, device: torch.device, settings: Settings) -> int:
    # Workers share memory by forking. The demo makes a whole domain at once, which each would have to repeat.
    if sys.platform != "linux" or settings.dataset == "demo":
        return 0
    if settings.workers is not None:
        return settings.workers
    # On a CPU, reading is a hundredth of the step, which needs every core.
    return 0 if device.type == "cpu" else min(len(os.sched_getaffinity(0)) - 1, 14 if side > 64 else 3)


def _read(part: Part, thumbnails: int) -> Loaded:
    try:
        pixels = part.domain.read(part.indices)
    except InputError as error:  # a file that was there at the start is no mistake of the user's, unlike a dead link
        if isinstance(cause := error.__context__, FileNotFoundError) and not Path(cause.filename or "").is_symlink():
            raise FileNotFoundError(cause.errno, "it vanished during the run", str(cause.filename)) from None
        raise
    return torch.from_numpy(pixels), pack_thumbnails(pixels, thumbnails)


class _Ring(Dataset[bytes | Exception]):
    """Workers decode into slots of one shared block, which the GPU reads directly.

    Sending tensors back instead costs a fresh shared file and a copy into pinned memory for each batch, on one thread,
    and fails where /dev/shm is small.
    """

    def __init__(self, parts: list[Part], side: int, workers: int, thumbnails: int) -> None:
        self.parts, self._thumbnails = parts, thumbnails
        largest = max(len(part.indices) for part in parts)
        shape = _AHEAD * workers + 2, largest, side, side, 3  # two more for those being uploaded
        self.slots = np.frombuffer(mmap.mmap(-1, int(np.prod(shape))), np.uint8).reshape(shape)

    def __len__(self) -> int:
        return len(self.parts)

    def slot(self, index: int) -> Tensor:
        return torch.from_numpy(self.slots[index % len(self.slots), : len(self.parts[index].indices)])

    def __getitem__(self, index: int) -> bytes | Exception:
        try:
            pixels, thumbnails = _read(self.parts[index], self._thumbnails)
        except (InputError, OSError) as error:  # if raised in a worker, its message would be wrapped in a traceback
            return error
        self.slot(index).copy_(pixels)
        return thumbnails


def _end_quietly_on_sigterm(worker: int) -> None:
    """A scheduler signals every process of a job. PyTorch would report a worker that dies of it as a crash."""
    signal.set_wakeup_fd(-1)  # it is the dashboard's
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))


def _from_workers(ring: _Ring, workers: int, pin_for: torch.device | None, stack: ExitStack) -> Iterator[Loaded]:
    options: dict[str, Any] = {"num_workers": workers, "prefetch_factor": _AHEAD, "multiprocessing_context": "fork"}
    options["worker_init_fn"] = _end_quietly_on_sigterm
    results = iter(DataLoader(ring, batch_size=None, generator=torch.Generator(), **options))
    if pin_for:  # pinned after the fork, since children need not inherit pinned pages
        runtime, address = torch.cuda.cudart(), ring.slots.ctypes.data
        torch.cuda.check_error(runtime.cudaHostRegister(address, ring.slots.nbytes, 0))
        stack.callback(lambda: runtime.cudaHostUnregister(ring.slots.ctypes.data))
        stack.callback(torch.cuda.synchronize, pin_for)
    for index, result in enumerate(results):
        if isinstance(result, Exception):
            del results  # this stops the workers, which the traceback would keep alive
            raise result
        yield ring.slot(index), result


def _uploaded(batches: Iterator[Loaded], device: torch.device) -> Iterator[Loaded]:
    """Copy each batch to the GPU while the one before it is being worked on."""
    main, side = torch.cuda.current_stream(device), torch.cuda.Stream(device)
    waiting = None
    for pixels, thumbnails in batches:
        side.synchronize()  # the batch that waits has arrived, and its slot is free
        with torch.cuda.stream(side):
            arriving = pixels.to(device, non_blocking=True)
        arriving.record_stream(main)
        if waiting:
            yield waiting
        waiting = arriving, thumbnails
    side.synchronize()
    if waiting:
        yield waiting
