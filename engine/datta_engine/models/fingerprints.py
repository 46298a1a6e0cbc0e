"""Identifies weights by their content. Stopped runs, cached targets and comparisons all store the result."""

import hashlib

import torch
from torch import Tensor, nn

from datta_engine.models.loaded import Normalized, Wrapper


def fingerprint(model: nn.Module) -> str:
    """Return the SHA-256 of every parameter and buffer, whatever file they came from.

    The labels of our wrappers' parts are written out here, so that renaming an attribute changes no fingerprint.
    """
    prefix, constants = "", list[tuple[str, Tensor]]()
    while isinstance(model, Wrapper):
        if isinstance(model, Normalized):
            constants += [(f"{prefix}mean", model.mean), (f"{prefix}std", model.std)]
        prefix, model = f"{prefix}network.", model.network
    parameters = [(prefix + name, values) for name, values in model.named_parameters()]
    buffers = [(prefix + name, values) for name, values in model.named_buffers()]
    digest = hashlib.sha256()
    for name, values in (*parameters, *constants, *buffers):
        digest.update(f"{name} {values.dtype} {tuple(values.shape)}".encode())
        digest.update(values.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
