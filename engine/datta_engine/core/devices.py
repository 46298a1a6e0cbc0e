"""Chooses and describes the device."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from datta_engine.core.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda":
        index, count = device.index or 0, torch.cuda.device_count() if torch.cuda.is_available() else 0
        if index >= count:
            remedy = f"Choose one from cuda:0 to cuda:{count - 1}" if count else "Use --device cpu"
            raise InputError(f"There is no device {name}: PyTorch sees {count} CUDA devices. {remedy}.")
        torch.cuda.set_device(index)
        return torch.device("cuda", index)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("There is no device mps on this machine. Use --device cpu.")
    return device


def check_precision(name: str, device: torch.device) -> None:
    if name == "fp16" and device.type == "cpu":
        raise InputError("--precision fp16 needs a GPU. Use fp32 or bf16.")


def device_of(model: nn.Module) -> torch.device:
    return next(iter(model.state_dict().values()), torch.empty(0)).device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"CPU, {threads} thread{'s' * (threads > 1)}" if device.type == "cpu" else "Apple GPU"


def gpu_load(device: torch.device) -> tuple[int | None, int | None]:
    """The GPU's utilization in percent and its memory in use in bytes, by all processes, where NVML tells."""
    if device.type != "cuda":
        return None, None
    import pynvml

    try:
        return torch.cuda.utilization(device), torch.cuda.device_memory_used(device)
    except (pynvml.NVMLError, RuntimeError):  # MIG slices and some containers do not answer
        return None, None


def peak_memory(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def true_fp32() -> Iterator[None]:
    """Keep cuDNN from rounding float32 convolutions to TF32, which it does by default and which has 10 bits."""
    before = torch.backends.cudnn.conv.fp32_precision  # type: ignore[attr-defined]
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.backends.cudnn.conv.fp32_precision = before  # type: ignore[attr-defined]
