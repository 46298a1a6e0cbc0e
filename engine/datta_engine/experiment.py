"""Loads and checks everything that settings name, cheapest first, so that bad input is refused early."""

from dataclasses import dataclass

import torch

from datta_engine.backends import make_method
from datta_engine.data.datasets import open_dataset
from datta_engine.data.loader import to_input
from datta_engine.data.stream import Stream
from datta_engine.devices import check_precision, choose_device, device_name
from datta_engine.errors import InputError, describe
from datta_engine.events import Progress, Start, no_progress
from datta_engine.methods import Method
from datta_engine.methods.layers import forward_order
from datta_engine.models.loading import LoadedModel, load_model
from datta_engine.settings import Settings
from datta_engine.source_targets import find_targets


@dataclass
class Experiment:
    settings: Settings
    """With every `auto` decided."""
    device: torch.device
    stream: Stream
    method: Method
    start: Start


def prepare(settings: Settings, progress: Progress = no_progress) -> Experiment:
    device = choose_device(settings.device)
    check_precision(settings.precision, device)
    dataset = open_dataset(settings, progress)
    stream = Stream(dataset, settings)

    progress(f"Loading {settings.model}", 0, None)
    torch.manual_seed(settings.seed)
    model = load_model(settings, len(dataset.classes), progress)
    model.network.to(device)
    example = to_input(torch.zeros(2, dataset.side, dataset.side, 3, dtype=torch.uint8), device)
    _check_outputs(model, example, settings, len(dataset.classes))

    notices: list[str] = []
    targets, layers = None, []
    if settings.method == "datta":
        layers = forward_order(model.network, example)
        targets = find_targets(settings, model, layers, example, progress, notices.append)
        targets.check(layers)
    largest, images = max(len(part.indices) for part in stream.parts), sum(domain.samples for domain in stream.plan)
    batch = example[:1].expand(largest, -1, -1, -1)
    method = make_method(model.network, settings, targets, batch, images, notices.append, progress)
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
    )
    return Experiment(settings, device, stream, method, start)


def _check_outputs(model: LoadedModel, example: torch.Tensor, settings: Settings, classes: int) -> None:
    size = "×".join(map(str, example.shape[2:]))
    remedy = "Choose a --model made for this data set."
    try:
        with torch.no_grad():
            logits = model.network(example)
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception as error:
        raise InputError(f"{model.name} cannot take {size} RGB images ({describe(error)}). {remedy}") from None
    if not isinstance(logits, torch.Tensor) or logits.ndim != 2:
        raise InputError(f"{model.name} must return one tensor of logits, shaped (images, classes). {remedy}")
    if logits.shape[1] != classes:
        raise InputError(
            f"{model.name} has {logits.shape[1]} outputs, but {settings.dataset} has {classes} classes. {remedy}"
        )
