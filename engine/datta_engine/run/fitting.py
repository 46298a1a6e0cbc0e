"""Checks that a model suits a data set's images and classes."""

import torch
from torch import Tensor, nn

from datta_engine.core.errors import InputError, describe
from datta_engine.data.base import Indices
from datta_engine.data.loader import to_input
from datta_engine.models.loaded import LoadedModel

_REMEDY = "Choose a --model made for this data set."


class Masked(nn.Module):
    """A network with only some of its outputs, so that the rest take no part in any softmax."""

    kept: Tensor

    def __init__(self, network: nn.Module, kept: Indices, device: torch.device) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("kept", torch.from_numpy(kept).to(device))

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).index_select(1, self.kept)


def blank_images(side: int, device: torch.device) -> Tensor:
    return to_input(torch.zeros(2, side, side, 3, dtype=torch.uint8), device)


def count_outputs(model: LoadedModel, example: Tensor, dataset: str, *allowed: int) -> int:
    """How many logits the model gives. If any are `allowed`, another number is refused."""
    try:
        with torch.no_grad():
            logits = model.network(example)
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception as error:
        size, remedy = "×".join(map(str, example.shape[2:])), "Give --image-size." if dataset == "folder" else _REMEDY
        raise InputError(f"{model.name} cannot take {size} RGB images ({describe(error)}). {remedy}") from None
    if not isinstance(logits, Tensor) or logits.ndim != 2:
        raise InputError(f"{model.name} must return one tensor of logits, shaped (images, classes). {_REMEDY}")
    if allowed and logits.shape[1] not in allowed:
        raise InputError(
            f"{model.name} has {logits.shape[1]} outputs, but {dataset} has {allowed[0]} classes. {_REMEDY}"
        )
    return logits.shape[1]
