"""Scores `--guard` against Source and against the unguarded method, and prints a row of docs/estimate.md.

    python scripts/report_guard.py [SETTING=VALUE ...]

The settings are those of `datta-tui run`. `seeds=0,1,2` gives the mean over several streams.
"""

import sys
from statistics import fmean
from typing import Any

from datta_engine.record.tally import Tally
from datta_engine.run.experiment import prepare
from datta_engine.run.runner import run
from datta_engine.spec.config import resolve


def play(flags: dict[str, Any]) -> Tally:
    experiment, tally = prepare(resolve(flags | {"thumbnails": 0})), Tally()
    for event in experiment.start, *run(experiment):
        tally.add(event)
    return tally


def measure(flags: dict[str, Any]) -> list[float]:
    source, plain, guarded = (play(flags | change) for change in ({"method": "source"}, {}, {"guard": True}))
    actions = [action for _, action in guarded.interventions]
    counts = [actions.count(action) for action in ("fallback", "return", "reset")]
    return [*(tally.error or 0 for tally in (source, plain, guarded)), 100 * guarded.guarded / guarded.images, *counts]


def main(flags: dict[str, Any]) -> None:
    seeds = flags.pop("seeds", "0").split(",")
    figures = zip(*(measure(flags | {"seed": seed}) for seed in seeds), strict=True)
    print("| Source | Unguarded | Guarded | Answered by Source, % | Fallbacks | Returns | Resets |")
    print("", *(f"{fmean(values):.1f}" for values in figures), "", sep=" | ")


if __name__ == "__main__":
    main(dict(argument.split("=", 1) for argument in sys.argv[1:]))
