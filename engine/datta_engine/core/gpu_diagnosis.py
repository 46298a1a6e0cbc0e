"""Explains why PyTorch cannot use a GPU, and says what to install."""

import os
import warnings

import torch

from datta_engine.core.errors import describe

_BUILDS = "from https://pytorch.org/get-started/locally/"


def why_no_cuda() -> str | None:
    """Return why PyTorch sees no CUDA device although the machine has an NVIDIA GPU, or None if it has none."""
    if not (found := _ask_driver()):
        return None
    name, driver = found
    if not torch.version.cuda:
        return f"this PyTorch was built without CUDA. To use the {name}, install a CUDA build {_BUILDS}"
    if driver // 1000 < int(torch.version.cuda.partition(".")[0]):
        return (
            f"this PyTorch needs a driver for CUDA {torch.version.cuda}, and the {name}'s is for CUDA "
            f"{driver // 1000}.{driver % 1000 // 10}. Update the driver, or install a CUDA {driver // 1000} build of "
            f"torch and torchvision {_BUILDS}"
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES={visible!r} hides the {name}"
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
    except Exception as error:  # its message is the only account of the cause
        return f"CUDA does not start on the {name} ({describe(error)[:160]})"
    return f"CUDA does not start on the {name}"


def why_unusable(index: int) -> str | None:
    """Run one kernel on a GPU that PyTorch sees, and return why it fails, or None if it works.

    PyTorch calls a GPU available even if it has no code for that GPU's architecture.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            _run_kernel(index)
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            return f"cuda:{index} does not work ({describe(error)[:160]})"
        major, minor = torch.cuda.get_device_capability(index)
        return (
            f"this PyTorch has code for {', '.join(torch.cuda.get_arch_list())}, and the "
            f"{torch.cuda.get_device_name(index)} is sm_{major}{minor}. Install a build of torch and torchvision for "
            f"it {_BUILDS}. GPUs before sm_75 need a CUDA 12.6 build"
        )
    return None


def _run_kernel(index: int) -> None:
    torch.ones(1, device=f"cuda:{index}").add_(1).item()


def _ask_driver() -> tuple[str, int] | None:
    """Return the first GPU's name and the driver's CUDA version, such as 12040 for 12.4."""
    import pynvml

    try:
        pynvml.nvmlInit()
        name = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
        return name, pynvml.nvmlSystemGetCudaDriverVersion()
    except pynvml.NVMLError:  # no driver, or no GPU
        return None
