"""Feeds a stream to a method and yields what happens. Labels and domain names stay here."""

from collections.abc import Generator
from contextlib import closing
from time import perf_counter
from typing import Any

from datta_engine.data.loader import load_batches
from datta_engine.devices import gpu_load, peak_memory
from datta_engine.events import Batch, End, Event, Pace, Thumbnails
from datta_engine.experiment import Experiment

_PACE_SECONDS = 0.5
_FIELDS = ("confidence", "skipped", "em_loss", "da_loss", "layer_losses", "short_avg", "long_avg", "warmup")


def _fields(signals: dict[str, Any]) -> dict[str, Any]:
    own = {name: value for name, value in signals.items() if name not in _FIELDS}
    if lists := [name for name, value in own.items() if isinstance(value, list)]:
        raise ValueError(f"The method's signal {lists[0]} must be one number, such as a mean over the batch.")
    return {name: signals[name] for name in _FIELDS if name in signals} | {"signals": own}


def run(experiment: Experiment) -> Generator[Event, None, None]:
    settings, stream, method = experiment.settings, experiment.stream, experiment.method
    yield experiment.start

    pace = Pace(0, 0, 0, warmup=True)
    with closing(load_batches(stream, experiment.device, settings)) as batches:
        for index, part in enumerate(stream.parts):
            began = perf_counter()
            images, thumbnails = next(batches)
            loaded = perf_counter()
            if index and part.opens_domain and not settings.continual:
                method.reset()
            step = method.step(images)
            labels, table = part.labels.tolist() if stream.dataset.labelled else None, stream.dataset.class_of_output
            predictions = step.predictions if table is None else table[step.predictions].tolist()
            batch = Batch(index, part.domain.name, labels, predictions, step.reset, **_fields(step.signals))
            batch.layer_losses = [loss and round(loss, 5) for loss in batch.layer_losses]  # halves the record

            pace.images += len(images)
            pace.waiting += loaded - began
            pace.seconds += perf_counter() - began
            if pace.warmup or pace.seconds >= _PACE_SECONDS or index == len(stream.parts) - 1:
                pace.gpu_percent, pace.gpu_bytes = gpu_load(experiment.device)
                pace.peak_bytes = peak_memory(experiment.device)
                yield pace
                pace = Pace(0, 0, 0)
            if thumbnails:
                yield Thumbnails(thumbnails)
            yield batch
    yield End("completed")
