"""Loads and checks everything that settings name, cheapest first, so that bad input is refused early."""

from dataclasses import dataclass
from functools import cached_property

import torch

from datta_engine.core.devices import check_precision, choose_device, device_name
from datta_engine.core.progress import Progress, no_progress
from datta_engine.data.base import Dataset
from datta_engine.data.class_maps import fit_folder
from datta_engine.data.datasets import open_dataset
from datta_engine.data.source import SourceImages, open_source
from datta_engine.data.stream import Stream, check_samples
from datta_engine.methods import Method
from datta_engine.models.loading import LoadedModel, load_model
from datta_engine.nn.context import Context
from datta_engine.nn.layers import forward_order
from datta_engine.record.events import Start
from datta_engine.run.backends import make_method
from datta_engine.run.fitting import Masked, blank_images, count_outputs
from datta_engine.run.source_images import source_data, source_need
from datta_engine.run.targets import find_targets
from datta_engine.spec.presets import PRESETS
from datta_engine.spec.registry import is_datta
from datta_engine.spec.settings import Settings
from datta_engine.stages.pipeline import Pipeline

_GENERATED = "These images were made by `data corrupt`, so scores on them are not comparable with published ones."
_TOLD = "The method is also reset at each true boundary. To leave that to the robust detector, add --continual."
_UNLABELLED = "The images have no labels, so no accuracy is reported."


@dataclass
class Experiment:
    settings: Settings
    """With every `auto` decided."""
    device: torch.device
    stream: Stream
    method: Method
    start: Start
    source: SourceImages | None = None

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.method)


def prepare(settings: Settings, progress: Progress = no_progress) -> Experiment:
    device = choose_device(settings.device)
    check_precision(settings.precision, device)
    need = source_need(settings)
    dataset = open_dataset(settings, progress)
    check_samples(dataset, settings.samples)

    model = model_on(device, settings, progress)
    side = settings.image_size or PRESETS[settings.dataset].side or model.side or dataset.side
    example = blank_images(side, device)
    if settings.dataset == "folder":
        dataset = fit_folder(dataset, settings.classes, count_outputs(model, example, "folder"), side)
        settings = _as_found(settings, dataset)
    outputs = len(dataset.classes) if dataset.class_of_output is None else len(dataset.class_of_output)
    allowed = (outputs,) if dataset.mask is None else (outputs, 1000)
    needs_mask = count_outputs(model, example, settings.dataset, *allowed) != outputs
    stream = Stream(dataset, settings)

    notices = [*dataset.notices, *[_GENERATED] * dataset.generated, *[_UNLABELLED] * (not dataset.labelled)]
    notices += [_TOLD] * (settings.detector == "robust" and not settings.continual)
    targets, layers = None, []
    reads_source = need or (is_datta(settings.method) and settings.source_data)
    source = open_source(settings.source_data, settings, side) if reads_source else None
    if is_datta(settings.method):
        layers = forward_order(model.network, example)
        targets = find_targets(settings, model, source, layers, example, progress, notices.append)
        targets.check(layers)
    network = Masked(model.network, dataset.mask, device) if needs_mask and dataset.mask is not None else model.network
    largest, images = max(len(part.indices) for part in stream.parts), sum(domain.samples for domain in stream.plan)
    batch = example[:1].expand(largest, -1, -1, -1)
    table = None if dataset.class_of_output is None else torch.from_numpy(dataset.class_of_output)
    context = Context(source_data(source, need, dataset, device) if source and need else None, table, progress)
    method = make_method(network, settings, targets, batch, images, notices.append, context)
    settings = settings.model_copy(update=dict(method.settings) | {"device": str(device)})
    start = Start(
        stream.plan,
        dataset.classes,
        device_name(device),
        model.name,
        model.fingerprint,
        targets.origin if targets else None,
        [layer.name.removeprefix("network.") for layer in layers],
        notices,
        dataset.labelled,
        dataset.generated,
    )
    return Experiment(settings, device, stream, method, start, source)


def model_on(device: torch.device, settings: Settings, progress: Progress) -> LoadedModel:
    progress(f"Loading {settings.model}", 0, None)
    torch.manual_seed(settings.seed)
    model = load_model(settings, PRESETS[settings.dataset].outputs, progress)
    model.network.to(device)
    return model


def _as_found(settings: Settings, folder: Dataset) -> Settings:
    """With what a user's folder and the model have decided. Without labels, no order can go by class."""
    order = settings.order if folder.labelled or settings.order == "iid" else "given"
    domains = tuple(domain.name for domain in folder.domains)
    return settings.model_copy(update={"domains": domains, "image_size": folder.side, "order": order})
