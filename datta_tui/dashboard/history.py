"""One run's record in arrays, so that a chart of 100,000 batches is a few NumPy calls."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from datta_engine.core.errors import InputError
from datta_engine.record.events import Batch, Start
from datta_engine.record.reader import RecordReader
from datta_engine.record.scorecard import Scorecard, patience_of, score_detector
from datta_engine.record.tally import DomainScore, Tally
from datta_engine.spec.registry import short_name, spec_of_record
from datta_engine.spec.stages import ROBUST_THRESHOLD

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

_SIGNALS = ("confidence", "em_loss", "da_loss", "short_avg", "long_avg", "warmup", "skipped", "distance")
_MOST_SIGNALS = 8


class Column:
    """An array that grows at its end."""

    def __init__(self, dtype: DTypeLike, *row: int) -> None:
        self._store = np.empty((0, *row), dtype)
        self.values: NDArray[Any] = self._store

    def extend(self, rows: ArrayLike) -> None:
        new, size = np.asarray(rows), len(self.values)
        if size + len(new) > len(self._store):
            self._store = np.empty((2 * (size + len(new)), *self._store.shape[1:]), self._store.dtype)
            self._store[:size] = self.values
        self._store[size : size + len(new)] = new
        self.values = self._store[: size + len(new)]


class History:
    def __init__(self, directory: Path) -> None:
        self.reader = RecordReader(directory)
        self.config = self.reader.config
        self.spec = spec_of_record(self.config)
        self.tally = Tally()
        self.name = short_name(self.config.get("method"))
        self.classes: list[str] = []
        self.layers: list[str] = []
        self.labelled = True
        """If not, `labels` repeats the predictions, and `right` means nothing."""
        self._signals = {name: Column(np.float64) for name in (*_SIGNALS, "accuracy", "raw_accuracy", "ratio")}
        self._seen, self._right, self._thumbnails = Column(np.int64), Column(np.int64), Column(np.int64, 2)
        self._seen.extend([0])
        self._right.extend([0])
        self._labels, self._predictions, self._layer_losses = Column(np.uint8), Column(np.uint8), Column(np.float32, 0)
        self.present: set[str] = set()
        """The signals that this run's method reports."""
        self._own: dict[str, Column] = {}

    def __len__(self) -> int:
        return self.tally.batches

    def __getitem__(self, signal: str) -> Floats:
        """One value a batch, NaN where there is none."""
        return self._signals[signal].values

    @property
    def own(self) -> dict[str, Floats]:
        """The signals of any method but DA-TTA, by their titles, the most telling first."""
        entropy = {"Entropy loss": self["em_loss"]} if "em_loss" in self.present else {}
        own = {name.replace("_", " ").capitalize(): column.values for name, column in self._own.items()}
        return (
            {} if "da_loss" in self.present else dict(sorted(own.items(), key=lambda item: item[0] != "Loss")) | entropy
        )

    def poll(self) -> bool:
        """Take in some more of the record, and say whether there was any."""
        events = self.reader.read()
        for event in events:
            if isinstance(event, Start):
                self._begin(event)
            self.tally.add(event)
        if batches := [event for event in events if isinstance(event, Batch)]:
            try:
                self._extend(batches)
            except (ValueError, OverflowError):
                raise InputError(
                    f"The batches in {self.reader.directory} do not fit its start event. Copy the run again."
                ) from None
        return bool(events)

    def _begin(self, start: Start) -> None:
        if self.tally.start or len(self):
            raise InputError(f"{self.reader.directory} holds the events of two runs. Copy the run again.")
        self.classes, self.layers, self.labelled = start.classes, start.layers, start.labelled
        kind = np.min_scalar_type(len(start.classes))
        self._labels, self._predictions = Column(kind), Column(kind)
        self._layer_losses = Column(np.float32, len(start.layers))

    def _extend(self, batches: Sequence[Batch]) -> None:
        sizes = np.array([len(batch.predictions) for batch in batches])
        labels = np.fromiter(chain.from_iterable(batch.labels or batch.predictions for batch in batches), np.uint32)
        predictions = np.fromiter(chain.from_iterable(batch.predictions for batch in batches), np.uint32)
        if max(labels.max(), predictions.max()) >= len(self.classes):
            raise ValueError("no such class")
        right = np.add.reduceat(labels == predictions, sizes.cumsum() - sizes, dtype=np.int64)
        self._labels.extend(labels)
        self._predictions.extend(predictions)
        self._seen.extend(self.seen[-1] + sizes.cumsum())
        self._right.extend(self.right[-1] + right.cumsum())
        self._thumbnails.extend([batch.thumbnails or (0, 0) for batch in batches])
        unknown = [math.nan] * len(self.layers)
        self._layer_losses.extend(np.array([batch.layer_losses or unknown for batch in batches], np.float32))
        signals = {name: np.array([getattr(batch, name) for batch in batches], np.float64) for name in _SIGNALS}
        signals["accuracy"] = (100 if self.labelled else np.nan) * right / sizes
        signals["raw_accuracy"] = 100 - 100 * np.array([batch.raw_wrong for batch in batches], np.float64) / sizes
        signals["ratio"] = signals["short_avg"] / np.where(signals["long_avg"] > 0, signals["long_avg"], np.nan)
        for name, values in signals.items():
            self._signals[name].extend(values)
            if not np.isnan(values).all():
                self.present.add(name)
        for name in dict.fromkeys(chain.from_iterable(batch.signals for batch in batches)):
            if name not in self._own and len(self._own) < _MOST_SIGNALS:
                self._own[name] = Column(np.float64)
                self._own[name].extend(np.full(len(self) - len(batches), np.nan))
        for name, column in self._own.items():
            column.extend(np.array([batch.signals.get(name) for batch in batches], np.float64))

    @property
    def seen(self) -> Ints:
        """The number of images before each batch, and at last the total."""
        return self._seen.values

    @property
    def right(self) -> Ints:
        """How many of those were classified correctly."""
        return self._right.values

    @property
    def labels(self) -> Ints:
        return self._labels.values

    @property
    def predictions(self) -> Ints:
        return self._predictions.values

    @property
    def layer_losses(self) -> Floats:
        return self._layer_losses.values

    def batch(self, index: int) -> tuple[Ints, Ints]:
        """A batch's labels and predictions."""
        images = slice(self.seen[index], self.seen[index + 1])
        return self.labels[images], self.predictions[images]

    def thumbnails(self, index: int) -> bytes:
        return self.reader.thumbnails(*self._thumbnails.values[index].tolist())

    def domain_at(self, index: int) -> DomainScore:
        domains, begun = self.tally.domains, self.tally.position + 1
        return domains[bisect_right(domains, index, hi=begun, key=lambda domain: domain.first_batch) - 1]

    def shifts(self, before: int) -> list[int]:
        return [batch for batch in self.tally.shifts if batch < before]

    def resets(self, before: int) -> list[int]:
        resets = np.array(self.tally.resets, np.int64)
        return resets[resets < before].tolist()

    def errors(self, images: int) -> list[float | None]:
        """Each domain's error in percent when `images` had been seen, or None if it had not begun or has no labels."""
        sizes = np.array([domain.samples for domain in self.tally.domains], np.int64)
        edges = np.minimum(np.concatenate([[0], sizes.cumsum()]), images)
        right = np.diff(np.interp(edges, self.seen, self.right))
        counts = zip(right, np.diff(edges), strict=True)
        return [100 * (1 - hits / size) if size and self.labelled else None for hits, size in counts]

    def setting(self, name: str) -> float:
        value = self.config.get(name)
        return value if isinstance(value, int | float) else math.nan

    @property
    def robust(self) -> bool:
        return self.config.get("detector") == "robust"

    @property
    def oracle(self) -> bool:
        return self.config.get("detector") == "oracle"

    @property
    def detects(self) -> bool:
        """Whether a shift detector is on."""
        papers = self.spec.resets == "on shifts" and bool(self.config.get("continual")) and not self.oracle
        return self.robust or papers

    @property
    def statistic(self) -> Floats:
        """What the detector holds against its threshold."""
        return self["distance" if self.robust else "ratio"]

    @property
    def blind(self) -> NDArray[np.bool_]:
        """The batches on which the detector could not fire."""
        return np.isnan(self["distance"]) if self.robust else self["warmup"] > 0

    @property
    def may_reset(self) -> bool:
        return self.detects or self.oracle or self.spec.resets == "by itself"

    def tau(self, batches: ArrayLike) -> Floats:
        """The threshold in force at these batches. Steering can change it."""
        changes = [steer for steer in self.tally.steers if steer.tau is not None]
        first = ROBUST_THRESHOLD / (self.setting("sensitivity") or math.nan) if self.robust else self.setting("tau")
        values = np.array([first, *(steer.tau for steer in changes)], np.float64)
        return values[np.searchsorted([steer.index for steer in changes], batches, "right")]

    @property
    def patience(self) -> int:
        return patience_of(self.config)

    def scorecard(self, batches: int) -> Scorecard:
        return score_detector(self.shifts(batches), self.resets(batches), batches, self.patience)
