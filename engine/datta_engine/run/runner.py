"""Feeds a stream to a method and yields what happens. Labels and domain names stay here."""

from collections.abc import Generator
from contextlib import closing
from time import perf_counter
from typing import Any

import torch

from datta_engine.core.devices import gpu_load, peak_memory
from datta_engine.data.loader import load_batches
from datta_engine.record.events import Batch, End, Event, Pace, Thumbnails
from datta_engine.run.experiment import Experiment

_PACE_SECONDS = 0.5
_FIELDS = {"confidence", "skipped", "em_loss", "da_loss", "layer_losses", "short_avg", "long_avg", "warmup"}


def _fields(signals: dict[str, Any]) -> dict[str, Any]:
    own = {name: value for name, value in signals.items() if name not in _FIELDS}
    if lists := [name for name, value in own.items() if isinstance(value, list)]:
        raise ValueError(f"The method's signal {lists[0]} must be one number, such as a mean over the batch.")
    return {name: signals[name] for name in _FIELDS if name in signals} | {"signals": own}


def run(experiment: Experiment, first: int = 0) -> Generator[Event, None, None]:
    """The events that follow the experiment's `Start`, or those from the batch `first` on."""
    settings, stream, pipeline = experiment.settings, experiment.stream, experiment.pipeline
    oracle, table = settings.detector == "oracle", stream.dataset.class_of_output

    def classes(outputs: list[int]) -> list[int]:
        return outputs if table is None else table[outputs].tolist()

    pace = Pace(0, 0, 0, warmup=True)
    with closing(load_batches(stream, experiment.device, settings, first)) as batches:
        for index, part in enumerate(stream.parts[first:], first):
            began = perf_counter()
            images, thumbnails = next(batches)
            loaded, boundary = perf_counter(), index > 0 and part.opens_domain
            told = oracle and boundary and part.domain.name != stream.parts[index - 1].domain.name
            if told or (boundary and not settings.continual):
                pipeline.reset()
            step = pipeline.step(images)
            labels, reset = part.labels.tolist() if stream.dataset.labelled else None, step.reset or told
            batch = Batch(index, part.domain.name, labels, classes(step.predictions), reset, **_fields(step.signals))
            batch.raw_predictions = step.raw_predictions and classes(step.raw_predictions)
            if step.alarm:
                _, batch.distance, batch.threshold = step.alarm
            batch.layer_losses = [loss and round(loss, 5) for loss in batch.layer_losses]  # halves the record

            if images.is_cuda:  # an update that is still queued would count as waiting for the next batch
                torch.cuda.current_stream(images.device).synchronize()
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
