"""The comparison: a table for each protocol, with a row for each variant of a method."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from datta_engine.comparison.estimates import Difference, Spread, paired, spread
from datta_engine.comparison.groups import group
from datta_engine.comparison.published import Published, published
from datta_engine.comparison.resets import Resets, score_resets
from datta_engine.comparison.runs import Run, read_runs
from datta_engine.comparison.variants import Variant, name_variants
from datta_engine.core.errors import InputError, some
from datta_engine.record.protocol import Protocol, name_differences
from datta_engine.spec.registry import METHODS, UNDECLARED


@dataclass
class Score:
    error: Spread | None
    """None without labels."""
    raw_error: Spread | None
    """Before the label filter, if that was on."""
    worse_than_source: bool = False


@dataclass
class Row:
    variant: Variant
    runs: list[Run]
    """One for each seed."""
    overall: Score
    domains: list[Score]
    rounds: list[Score]
    """Empty unless the domains recur."""
    seconds: Spread | None
    peak_bytes: int | None
    published: Published | None
    difference: Difference | None = None
    resets: Resets | None = None

    @property
    def label(self) -> str:
        return self.variant.label()

    @property
    def filtered(self) -> bool:
        return "label_filter" in dict(self.variant.settings)

    @property
    def scores(self) -> list[Score]:
        return [self.overall, *self.domains, *self.rounds]

    @property
    def errors(self) -> dict[int, float]:
        """By seed."""
        return {run.seed: run.summary.error for run in self.runs if run.summary.error is not None}


@dataclass
class Table:
    protocol: Protocol
    rows: list[Row]
    baseline: Row | None = None

    @property
    def domains(self) -> list[str]:
        return self.protocol["stream"]

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]


@dataclass
class Comparison:
    tables: list[Table] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def compare(paths: Sequence[Path], baseline: str | None = None) -> Comparison:
    """`baseline` is a row's label or method. Without it, differences are from Source where there is one."""
    runs, warnings = read_runs(paths)
    groups = group(runs)
    variants = name_variants(runs, {run: protocol["batch_size"] for protocol, members in groups for run in members})
    if len(groups) > 1:
        differences = "; ".join(name_differences([protocol for protocol, _ in groups]))
        warnings.append(f"The protocols differ: {differences}. Compare methods only within one protocol.")
    tables = [Table(protocol, _rows(members, variants, warnings)) for protocol, members in groups]
    for table in tables:
        _mark_worse(table.rows)
        table.baseline = _source(table.rows, filtered=False) if baseline is None else _named(table.rows, baseline)
        for row in table.rows:
            if table.baseline and row is not table.baseline:
                row.difference = paired(row.errors, table.baseline.errors)
        if table.protocol["continual"] and any(run.summary.resets for run in table.runs):
            _score_resets(table.rows, warnings)
    if baseline is not None and not any(table.baseline for table in tables):
        labels = list(dict.fromkeys(repr(row.label) for table in tables for row in table.rows))
        raise InputError(f"No run is of --baseline {baseline!r}. Give one of {some(labels, 25)}.")
    return Comparison(tables, warnings)


def place(variant: Variant) -> tuple[object, ...]:
    """Source, the baselines, users' methods, then DA-TTA. Numbers in labels count by their value."""
    rank = METHODS.get(variant.method, UNDECLARED).rank
    values = [
        (key, float(value) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", value) else 0, value)
        for key, value in variant.settings
    ]
    return rank, variant.name, variant.steered, values


def _rows(runs: Sequence[Run], variants: dict[Run, Variant], warnings: list[str]) -> list[Row]:
    by_variant: dict[Variant, dict[int, Run]] = {}
    for run in runs:
        # A repeat is no new sample, and would narrow the interval.
        if (first := by_variant.setdefault(variants[run], {}).setdefault(run.seed, run)) is not run:
            other = "" if run.summary.error == first.summary.error else ", but another error"
            warnings.append(f"Left out {run.directory} (the settings and seed of {first.directory}{other}).")
    return [
        _row(variant, [run for _, run in sorted(by_variant[variant].items())])
        for variant in sorted(by_variant, key=place)
    ]


def _row(variant: Variant, runs: list[Run]) -> Row:
    summaries = [run.summary for run in runs]
    count, rounds = len(summaries[0].domains), runs[0].config.get("rounds", 1)
    starts = range(0, count, count // rounds) if rounds > 1 and count % rounds == 0 else ()
    figures = {published(run) for run in runs}
    return Row(
        variant,
        runs,
        Score(spread(summary.error for summary in summaries), spread(summary.raw_error for summary in summaries)),
        [_score(runs, slice(start, start + 1)) for start in range(count)],
        [_score(runs, slice(start, start + count // rounds)) for start in starts],
        spread(summary.seconds for summary in summaries),
        max((summary.peak_bytes for summary in summaries if summary.peak_bytes is not None), default=None),
        figures.pop() if len(figures) == 1 else None,
    )


def _score(runs: Sequence[Run], span: slice) -> Score:
    def mean(values: list[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if known else None

    return Score(
        spread(mean([domain.error for domain in run.summary.domains[span]]) for run in runs),
        spread(mean([domain.raw_error for domain in run.summary.domains[span]]) for run in runs),
    )


def _source(rows: Sequence[Row], filtered: bool) -> Row | None:
    """The plainest Source, under the same filter if there is one: the filter's gain is not a method's."""
    sources = [row for row in rows if row.variant.method == "source" and row.filtered <= filtered]
    return min(sources, key=lambda row: (row.filtered != filtered, len(row.label)), default=None)


def _mark_worse(rows: Sequence[Row]) -> None:
    for row in rows:
        source = _source(rows, row.filtered)
        for ours, theirs in zip(row.scores, source.scores if source else (), strict=False):
            ours.worse_than_source = bool(ours.error and theirs.error and ours.error.mean > theirs.error.mean + 1e-9)


def _named(rows: Sequence[Row], baseline: str) -> Row | None:
    def fold(name: str) -> str:
        return re.sub(r"(?<=[a-z])[-_](?=[a-z])", "", " ".join(name.lower().split()))

    matches = [row for row in rows if fold(row.label) == fold(baseline)]
    matches = matches or [row for row in rows if fold(row.variant.name) == fold(baseline)]
    if len(matches) > 1:
        labels = some([repr(row.label) for row in matches], 25)
        raise InputError(f"--baseline {baseline!r} fits several rows. Give one of {labels}.")
    return matches[0] if matches else None


def _score_resets(rows: Sequence[Row], warnings: list[str]) -> None:
    for row in rows:
        detects = row.runs[0].spec.resets == "on shifts" or "detector" in dict(row.variant.settings)
        if detects or any(run.summary.resets for run in row.runs):
            try:
                row.resets = score_resets(row.runs)
            except InputError as error:
                warnings.append(f"The resets of {row.label} are not scored. {error}")
