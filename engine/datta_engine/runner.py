"""Feeds a stream to a method and yields what happens. Labels and domain names stay here."""

from collections.abc import Generator
from contextlib import closing
from time import perf_counter

from datta_engine.data.loader import load_batches
from datta_engine.devices import gpu_load
from datta_engine.events import Batch, End, Event, Pace, Thumbnails
from datta_engine.experiment import Experiment

_PACE_SECONDS = 0.5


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
            batch = Batch(index, part.domain.name, labels, predictions, step.reset, **step.signals)
            batch.layer_losses = [loss and round(loss, 5) for loss in batch.layer_losses]  # halves the record

            pace.images += len(images)
            pace.waiting += loaded - began
            pace.seconds += perf_counter() - began
            if pace.warmup or pace.seconds >= _PACE_SECONDS or index == len(stream.parts) - 1:
                pace.gpu_percent, pace.gpu_bytes = gpu_load(experiment.device)
                yield pace
                pace = Pace(0, 0, 0)
            if thumbnails:
                yield Thumbnails(thumbnails)
            yield batch
    yield End("completed")
