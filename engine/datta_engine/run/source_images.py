"""Gives a method the source images that it needs, or refuses the run before any heavy work."""

import torch

from datta_engine.core.errors import InputError
from datta_engine.data.base import Dataset
from datta_engine.data.loader import to_input
from datta_engine.data.source import SourceImages
from datta_engine.methods.loading import method_class
from datta_engine.nn.context import SourceData
from datta_engine.spec.registry import short_name
from datta_engine.spec.settings import Settings


def source_need(settings: Settings) -> str | None:
    """What the method needs, having checked that it was given."""
    need = method_class(settings.method).needs(settings)
    if need and not settings.source_data and settings.dataset != "demo":
        kind = "<class>/<image>" if need == "labelled images" else "them"
        cifar = f", such as `datta-tui data download {settings.dataset[:-2]}` fetches" * ("cifar" in settings.dataset)
        raise InputError(
            f"{short_name(settings.method)} needs clean {need} from the source domain. "
            f"Give --source-data a folder of {kind}{cifar}."
        )
    return need


def source_data(source: SourceImages, need: str, dataset: Dataset, device: torch.device) -> SourceData:
    chosen, labels = source.labelled(dataset) if need == "labelled images" else (source.chosen, None)

    def read(indices: torch.Tensor) -> torch.Tensor:
        return to_input(torch.from_numpy(source.domain.read(chosen[indices.numpy()])), device)

    return SourceData(len(chosen), read, None if labels is None else torch.from_numpy(labels))
