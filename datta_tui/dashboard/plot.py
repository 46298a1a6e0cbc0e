"""Chart arithmetic: from values per batch to dots per column. Nothing here knows about the terminal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datta_tui.dashboard.history import Floats, Ints

Dots = NDArray[np.bool_]


@dataclass(frozen=True)
class Columns:
    """The batches from `left` up to `right`, spread over `width` columns, of which those below `count` exist.

    A column covers many batches when zoomed out. Zoomed in, a batch covers many columns.
    """

    left: int
    right: int
    width: int
    count: int

    @cached_property
    def _edges(self) -> Ints:
        return self.left + np.arange(self.width + 1) * (self.right - self.left) // max(self.width, 1)

    @cached_property
    def first(self) -> Ints:
        """The first batch of each column that has any."""
        return self._edges[:-1][self._edges[:-1] < self.count]

    @cached_property
    def stop(self) -> Ints:
        """The batch after the last of each."""
        return np.clip(self._edges[1 : len(self.first) + 1], self.first + 1, self.count)

    def of(self, batches: ArrayLike) -> Ints:
        """The leftmost column of each of these batches that is in view."""
        wanted = np.asarray(batches, np.int64)
        columns = np.searchsorted(self.stop, wanted[wanted >= self.left], "right")
        return columns[columns < len(self.first)]

    def middle_of(self, batch: int) -> int | None:
        covering = np.flatnonzero((self.first <= batch) & (batch < self.stop))
        return int(covering[len(covering) // 2]) if len(covering) else None

    def reduce(self, operation: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Combine the values of each column's batches."""
        if not len(self.first):
            return values[:0]
        return operation.reduceat(values[: self.stop[-1]], self.first)

    def envelope(self, values: Floats) -> tuple[Floats, Floats]:
        """Each column's least and greatest value, so that no spike is lost. NaN is passed over."""
        return self.reduce(np.fmin, values), self.reduce(np.fmax, values)

    def sample(self, most: int) -> Ints:
        """Up to `most` evenly spaced batches of each column, as (column, sample), for what is too dear to reduce."""
        sizes = self.stop - self.first
        taken = min(most, int(sizes.max(initial=1)))
        return self.first[:, None] + sizes[:, None] * np.arange(taken) // taken


def value_range(*series: Floats) -> tuple[float, float]:
    """A range that holds every finite value and is never empty."""
    values = np.concatenate([np.empty(0), *series])
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    margin = 0 if high - low > 1e-6 * abs(high) else 0.05 * abs(high) or 0.5
    return low - margin, high + margin


def line_dots(low: Floats, high: Floats, scale: tuple[float, float], height: int, width: int) -> Dots:
    """The dots of a line that spans `low` to `high` in each column and joins its neighbours. Row 0 is the top."""
    bottom, top = scale

    def rows(values: Floats) -> Floats:
        return np.clip(np.rint((top - values) / (top - bottom) * (height - 1)), 0, max(height - 1, 0))

    upper, lower = rows(high), rows(low)
    known = ~np.isnan(upper)
    upper[1:], lower[1:] = np.fmin(upper[1:], lower[:-1] + 1), np.fmax(lower[1:], upper[:-1] - 1)
    row = np.arange(height)[:, None]
    dots = np.zeros((height, width), bool)
    dots[:, : len(known)] = known & (upper <= row) & (row <= lower)
    return dots


def regroup(values: Floats, rows: int) -> Floats:
    """Stretch or shrink the first axis to `rows`. A shrunk row shows its greatest value, so none is lost."""
    return np.fmax.reduceat(values, np.arange(rows) * len(values) // max(rows, 1)) if rows else values[:0]


def class_shares(classes: Ints, seen: Ints, batches: Ints, count: int, groups: int) -> Floats:
    """For each column of `batches`, the share of its images in each of `groups` equal ranges of `count` classes."""
    columns = len(batches)
    starts, sizes = seen[batches.ravel()], np.diff(seen[np.stack([batches.ravel(), batches.ravel() + 1], 1)]).ravel()
    images = np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
    column = np.repeat(np.arange(columns), sizes.reshape(columns, -1).sum(1)) if columns else images
    group = classes[images].astype(np.int64) * groups // count
    table = np.bincount(group * columns + column, minlength=groups * columns).reshape(groups, columns)
    return table / np.maximum(table.sum(0), 1)
