"""What a method may know besides its settings. Nothing here comes from the test stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from datta_engine.core.progress import Progress, no_progress


@dataclass(frozen=True)
class SourceData:
    """Clean images from the domain that the model was trained on."""

    count: int
    read: Callable[[Tensor], Tensor]
    """From indices on the CPU to images as the model takes them, on its device."""
    labels: Tensor | None = None
    """On the CPU, in terms of the model's outputs. Given to a method that needs them."""

    def shuffled(self, size: int, rng: torch.Generator, limit: int | None = None) -> Iterator[Tensor]:
        """The indices of one pass in batches, over at most `limit` images."""
        return iter(torch.randperm(self.count, generator=rng)[:limit].split(size))


@dataclass(frozen=True)
class Context:
    source: SourceData | None = None
    class_of_output: Tensor | None = None
    """On the CPU, where the data set has coarser classes than the model. The last class stands for none of them."""
    progress: Progress = no_progress
    """For a long preparation."""
