"""Lays a comparison out as grids of plain text, which the terminal, Markdown and LaTeX each set in their own way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from datta_engine.comparison.estimates import Difference, Spread
from datta_engine.comparison.tables import Comparison, Row, Score, Table, place
from datta_tui.compare.captions import caption, headings, numbered, titles
from datta_tui.text import duration, printable

WORSE, NOTHING = "†", "-"


@dataclass(frozen=True)
class Sheet:
    title: str
    labels: list[str]
    columns: list[tuple[str, list[str]]]
    """Each with its heading, and a cell for every label."""
    notes: list[str]


@dataclass(frozen=True)
class Section:
    title: str
    sheets: list[Sheet]


def sections(comparison: Comparison, summary: bool) -> list[Section]:
    tables = comparison.tables
    if summary:
        return [Section(caption(tables) or "All protocols", [_summary(tables)])]
    return [Section(title, _sheets(table)) for title, table in zip(titles(tables), tables, strict=True)]


def _sheets(table: Table) -> list[Sheet]:
    sheets = [_overall(table)]
    if rounds := [f"round {number}" for number, _ in enumerate(table.rows[0].rounds, 1)]:
        sheets.append(_breakdown("round", table, rounds, lambda row: row.rounds))
    sheets.append(_breakdown("domain", table, numbered(table.domains), lambda row: row.domains))
    return [sheet for sheet in (*sheets, _resets(table)) if sheet.labels and sheet.columns]


def _overall(table: Table) -> Sheet:
    rows, baseline = table.rows, printable(table.baseline.label) if table.baseline else ""
    columns = [
        ("seeds", [str(len(row.runs)) for row in rows]),
        ("error", [_score(row.overall) for row in rows]),
        ("unfiltered", [_spread(row.overall.raw_error) for row in rows]),
        ("paper", [_published(row) for row in rows]),
        (f"vs {baseline}", [_difference(row.difference, len(row.runs)) for row in rows]),
        ("time", [_time(row.seconds) for row in rows]),
        ("memory", [_memory(row.peak_bytes) for row in rows]),
    ]
    notes = _notes(rows, [row.overall for row in rows])
    if any(row.difference for row in rows):
        interval = any(row.difference and row.difference.low is not None for row in rows)
        notes.append(f"vs {baseline}: the difference, paired by seed{', with its 95% t interval' * interval}.")
    devices = sorted({printable(run.config.get("device_name")) for run in table.runs})
    notes.append(
        f"Mean time and peak memory of a run, on {'different devices: ' * (len(devices) > 1)}{'; '.join(devices)}."
    )
    return Sheet("Mean error (%) and cost", _labels(rows), _filled(columns), notes)


def _breakdown(by: str, table: Table, names: Sequence[str], scores: Callable[[Row], list[Score]]) -> Sheet:
    labels, lines = [], []
    for row in table.rows:
        labels.append(printable(row.label))
        lines.append([_score(score) for score in scores(row)])
        if row.overall.raw_error:
            labels.append(f"{printable(row.label)} (unfiltered)")
            lines.append([_spread(score.raw_error) for score in scores(row)])
    columns = [(name, list(cells)) for name, cells in zip(names, zip(*lines, strict=True), strict=True)]
    notes = _worse_note(table.rows, [score for row in table.rows for score in scores(row)])
    return Sheet(f"Error (%) by {by}", labels, _filled(columns), notes)


def _resets(table: Table) -> Sheet:
    cards = [row.resets for row in table.rows if row.resets]
    columns = [
        ("shifts found", [f"{round(card.found, 1):g} of {round(card.shifts, 1):g}" for card in cards]),
        ("false alarms", [f"{round(card.false_alarms, 1):g}" for card in cards]),
        ("delay", [NOTHING if card.delay is None else f"{card.delay:.1f}" for card in cards]),
    ]
    note = "Means of a run. Delay is in batches: at most twice the short window, or 3 for the robust detector."
    return Sheet("Resets", _labels(row for row in table.rows if row.resets), columns, [note])


def _summary(tables: Sequence[Table]) -> Sheet:
    rows = [row for table in tables for row in table.rows]
    variants = sorted({row.variant for row in rows}, key=place)
    columns = []
    for heading, table in zip(headings(tables), tables, strict=True):
        by_variant = {row.variant: row for row in table.rows}
        found = [by_variant.get(variant) for variant in variants]
        columns.append((heading, [_score(row.overall) if row else NOTHING for row in found]))
        columns += _filled(
            [
                (f"{heading}, unfiltered", [_spread(row.overall.raw_error if row else None) for row in found]),
                (f"{heading}, paper", [_published(row) if row else NOTHING for row in found]),
            ]
        )
    fewest, most = min(len(row.runs) for row in rows), max(len(row.runs) for row in rows)
    seeds = f"Seeds a cell: {fewest}{f' to {most}' * (most > fewest)}."
    notes = [seeds, *_notes(rows, [row.overall for row in rows])]
    return Sheet("Mean error (%)", [printable(variant.label()) for variant in variants], columns, notes)


def _notes(rows: Sequence[Row], scores: Sequence[Score]) -> list[str]:
    notes = ["± is the standard deviation over seeds."] * any(s.error and s.error.std is not None for s in scores)
    notes += _worse_note(rows, scores)
    if tables := sorted({row.published.table for row in rows if row.published}):
        where = f"Table{'s' * (len(tables) > 1)} {', '.join(map(str, tables))}"
        notes.append(f"paper: Wang et al., ECCV 2024, {where}, under the same protocol.")
    if any(row.variant.steered for row in rows):
        notes.append("steered: the user forced a reset or changed tau during the run.")
    if not all(score.error for score in scores):
        notes.append("Images without labels have no error.")
    return notes


def _worse_note(rows: Sequence[Row], scores: Sequence[Score]) -> list[str]:
    same = any(row.filtered and row.variant.method == "source" for row in rows)
    return [f"{WORSE} is worse than Source{' under the same filter' * same}."] * any(
        score.worse_than_source for score in scores
    )


def _labels(rows: Iterable[Row]) -> list[str]:
    return [printable(row.label) for row in rows]


def _filled(columns: list[tuple[str, list[str]]]) -> list[tuple[str, list[str]]]:
    return [(heading, cells) for heading, cells in columns if set(cells) != {NOTHING}]


def _spread(value: Spread | None) -> str:
    if value is None:
        return NOTHING
    return f"{value.mean:.1f}" + ("" if value.std is None else f" ± {value.std:.1f}")


def _score(score: Score) -> str:
    return _spread(score.error) + WORSE * score.worse_than_source


def _published(row: Row) -> str:
    return f"{row.published.error:.1f}" if row.published else NOTHING


def _difference(gap: Difference | None, seeds: int) -> str:
    if gap is None:
        return NOTHING
    interval = "" if gap.low is None or gap.high is None else f" [{gap.low:+z.1f}, {gap.high:+z.1f}]"
    return f"{gap.mean:+z.1f}{interval}" + f" n={gap.pairs}" * (gap.pairs < seeds)


def _time(seconds: Spread | None) -> str:
    if seconds is None:
        return NOTHING
    return f"{seconds.mean:.1f} s" if seconds.mean < 59.95 else duration(seconds.mean)


def _memory(size: int | None) -> str:
    if size is None:
        return NOTHING
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
