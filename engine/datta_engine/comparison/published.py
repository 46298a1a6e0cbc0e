"""Finds the published error of a run's experiment in published.toml, if the run is that very experiment."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from datta_engine.comparison.protocol import SETTINGS, protocol_of
from datta_engine.comparison.runs import Run
from datta_engine.comparison.settings import method_settings, preset
from datta_engine.spec.presets import TEST_CORRUPTIONS

_CHECKED_APART = {"model", "domains", "samples", "batch_size"}
_FREE = {"seed", "skip_bad", "precision", "backend"}


@dataclass(frozen=True)
class Published:
    error: float
    source: str
    table: int | None


class _Figures(Struct, forbid_unknown_fields=True):
    source: str
    weights: list[str]
    images: int
    protocol: dict[str, Any]
    errors: dict[str, float]
    table: int | None = None
    settings: dict[str, dict[str, list[Any]]] = {}


@cache
def _figures() -> list[_Figures]:
    content = Path(__file__).with_suffix(".toml").read_bytes()
    return msgspec.toml.decode(content, type=dict[str, list[_Figures]])["figures"]


def published(run: Run) -> Published | None:
    for figures in _figures():
        if run.method in figures.errors and _same_protocol(run, figures) and _same_method(run, figures):
            return Published(figures.errors[run.method], figures.source, figures.table)
    return None


def _same_protocol(run: Run, figures: _Figures) -> bool:
    if run.config.get("weights") not in figures.weights or run.config.get("generated") or run.config.get("checkpoint"):
        return False
    ours, theirs = protocol_of(run.config), protocol_of(figures.protocol)
    # Images are counted, since `all` of a partial copy is fewer. With a reset between domains, their order is free.
    met = sorted((domain.name, domain.samples) for domain in run.summary.domains)
    return met == sorted((name, figures.images) for name in TEST_CORRUPTIONS) and all(
        ours[key] == theirs[key] for key in SETTINGS if key not in _CHECKED_APART | _FREE
    )


def _same_method(run: Run, figures: _Figures) -> bool:
    allowed = figures.settings.get("all", {}) | figures.settings.get(run.method, {})
    # A baseline must be given its source images, whereas they would replace the published targets.
    free = _FREE if run.spec.targets else _FREE | {"source_data", "source_samples"}
    ours, defaults = method_settings(run) | {"batch_size": run.config["batch_size"]}, preset(run)
    same = all(value in allowed.get(key, [defaults.get(key)]) for key, value in ours.items() if key not in free)
    return same and not run.summary.steered
