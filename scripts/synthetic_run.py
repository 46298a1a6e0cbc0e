"""Writes a made-up run of any size, with no model, for the dashboard's tests and its benchmark."""

from pathlib import Path
from typing import Any

import numpy as np

from datta_engine.record.events import Batch, DomainPlan, End, Pace, Start, Thumbnails
from datta_engine.record.thumbnails import pack_thumbnails
from datta_engine.record.writer import Recorder
from datta_engine.spec.config import resolve
from datta_engine.spec.presets import TEST_CORRUPTIONS


def write_run(
    directory: Path,
    domains: int = 3,
    batches: int = 40,
    classes: int = 10,
    layers: int = 6,
    accuracy: float = 0.7,
    names: list[str] | None = None,
    **flags: Any,
) -> Path:
    """Each of the `domains` has `batches` batches. DA-TTA resets two batches after every other shift."""
    settings = resolve({"out": directory, "domains": TEST_CORRUPTIONS[:domains], **flags})
    size, is_datta, rng = settings.batch_size, settings.method == "datta", np.random.RandomState(0)
    plan = [DomainPlan(name, batches * size, batches) for name in settings.domains]
    names = names or [f"class {number}" for number in range(classes)]
    layer_names = [f"block{number}.bn" for number in range(layers * is_datta)]
    stripes = np.broadcast_to((np.arange(32, dtype=np.uint8) // 8 * 80)[:, None, None], (size, 32, 32, 3))
    thumbnails = Thumbnails(pack_thumbnails(stripes, settings.thumbnails))

    recorder = Recorder(settings.model_dump(mode="json"), settings.out)
    recorder.write(Start(plan, names, "Test device", "test weights", "0" * 64, "test targets", layer_names))
    losses: list[float] = []
    for index in range(domains * batches):
        domain, place = divmod(index, batches)
        labels = (index * size + np.arange(size)) * len(names) // (size * 25) % len(names)
        predictions = np.where(rng.rand(size) < accuracy - 0.4 / (1 + place), labels, rng.randint(0, 3, size))
        batch = Batch(index, plan[domain].name, labels.tolist(), predictions.tolist(), False, 0.8)
        if is_datta:
            shares = (1 + rng.rand(layers) / 4 + 3 / (1 + place) * (np.arange(layers) % 3 == domain % 3)) / layers
            batch.layer_losses, batch.da_loss, batch.em_loss = shares.round(5).tolist(), float(shares.sum()), 0.1
            batch.short_avg, batch.long_avg = (sum(losses[-n:]) / len(losses[-n:]) if losses else 2 for n in (3, 15))
            batch.warmup, batch.reset = 15 - len(losses), place == 2 and domain % 2 == 1
            losses = [*([] if batch.reset else losses[-14:]), batch.da_loss]
        if thumbnails.jpeg:
            recorder.write(thumbnails)
        recorder.write(batch)
    recorder.write(Pace(domains * batches * size, domains * batches / 25, 0.1, False, 87, 3 << 30))
    recorder.write(End("completed"))
    return directory
