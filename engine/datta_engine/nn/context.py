"""What a method may know besides its settings. Nothing here comes from the test stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from datta_engine.core.notes import Notes
from datta_engine.core.progress import Progress, no_progress
from datta_engine.nn.network import Architecture


@dataclass(frozen=True)
class SourceData:
    """Clean images from the domain that the model was trained on."""

    count: int
    read: Callable[[Tensor], Tensor]
    """Takes indices on the CPU, and returns those images as the model takes them, on its device."""
    labels: Tensor | None = None
    """The output that each image should get, on the CPU. Only a method that needs labels has them."""

    def shuffled(self, size: int, rng: torch.Generator, limit: int | None = None) -> Iterator[Tensor]:
        """Return the indices of one pass in batches of `size`, over at most `limit` images."""
        return iter(torch.randperm(self.count, generator=rng)[:limit].split(size))


@dataclass(frozen=True)
class Context:
    source: SourceData | None = None
    class_of_output: Tensor | None = None
    """Maps outputs to classes where the data set's are coarser than the model's. The last class means "other"."""
    progress: Progress = no_progress
    """A method reports a long preparation here."""
    architecture: Architecture = field(default_factory=Architecture)
    notes: Notes = field(default_factory=Notes)
    """What a method adds here while it is built goes into the run's record."""
