"""The stream of a data set: a known list of images, cut into batches before the run begins."""

from collections.abc import Generator
from contextlib import closing

import torch

from datta_engine.core.notes import Notes
from datta_engine.core.progress import Progress
from datta_engine.data.batching import Batching, check_samples
from datta_engine.data.class_maps import fit_folder
from datta_engine.data.datasets import open_dataset
from datta_engine.data.digests import digest_images
from datta_engine.data.loader import load_batches
from datta_engine.data.stream import ModelInput, Position, Stream, StreamBatch
from datta_engine.spec.presets import PRESETS
from datta_engine.spec.settings import Settings

_GENERATED = "These images were made by `data corrupt`, so scores on them are not comparable with published ones."


class DatasetStream(Stream):
    @classmethod
    def handles(cls, settings: Settings) -> bool:
        return settings.dataset != "input"

    def __init__(self, settings: Settings, notes: Notes, progress: Progress) -> None:
        super().__init__(settings, notes, progress)
        self.dataset = open_dataset(settings, progress)
        check_samples(self.dataset, settings.samples)
        self._next = 0

    def fit(self, model: ModelInput) -> None:
        settings = self.settings
        self.side = settings.image_size or PRESETS[settings.dataset].side or model.side or self.dataset.side
        if settings.dataset == "folder":
            self._fit_folder(model)
        dataset = self.dataset
        self._batching = Batching(dataset, self.settings)
        self.plan, self.classes, self.labelled = self._batching.plan, dataset.classes, dataset.labelled
        self.mask, self.class_of_output, self.generated = dataset.mask, dataset.class_of_output, dataset.generated
        self.boundaries_known = dataset.labelled or len(dataset.domains) > 1
        for notice in dataset.notices:
            self.notes.notice(notice)
        if dataset.generated:
            self.notes.notice(_GENERATED)

    def _fit_folder(self, model: ModelInput) -> None:
        """A user's folder takes its classes and its image size from the model."""
        settings = self.settings
        self.dataset = fit_folder(self.dataset, settings.classes, model.count_outputs(self.side), self.side)
        order = settings.order if self.dataset.labelled or settings.order == "iid" else "given"  # others need labels
        domains = tuple(domain.name for domain in self.dataset.domains)
        self.settings = settings.model_copy(update={"domains": domains, "image_size": self.side, "order": order})

    def batches(self, device: torch.device) -> Generator[StreamBatch, None, None]:
        parts = self._batching.parts
        with closing(load_batches(parts[self._next :], self.side, device, self.settings)) as loaded:
            for index, (images, thumbnails) in enumerate(loaded, self._next):
                part, self._next = parts[index], index + 1
                labels = part.labels.tolist() if self.labelled else None
                boundary = index > 0 and part.opens_domain
                again = boundary and part.domain.name == parts[index - 1].domain.name
                yield StreamBatch(images, part.ids, labels, part.domain.name, boundary, again, thumbnails)

    @property
    def position(self) -> Position:
        return {"batch": self._next}

    def seek(self, position: Position) -> None:
        self._next = position["batch"]

    def digests(self) -> dict[str, str]:
        return {f"the images of {domain.name}": digest_images(domain, used) for domain, used in self._batching.used}

    @property
    def largest_batch(self) -> int:
        return max(len(part.indices) for part in self._batching.parts)
