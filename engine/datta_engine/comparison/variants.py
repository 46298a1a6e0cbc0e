"""Tells apart the runs of one method by their settings, and names each variant."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from datta_engine.comparison.runs import Run
from datta_engine.record.protocol import plain
from datta_engine.spec.presets import PRESETS, preset_values
from datta_engine.spec.registry import METHODS, short_name, unread_settings
from datta_engine.spec.settings import MethodSettings

SWITCHES = {"detector": "paper", "sensitivity": 1.0, "label_filter": False}
"""Additions to the paper, each with the value at which it is off. One that is on is always named."""
EXECUTION = ("precision", "backend")
"""How the method is carried out, as opposed to what it is."""

_FIELDS = MethodSettings.model_fields
_DEFAULTS = {name: field.default for name, field in _FIELDS.items()} | SWITCHES
_DEFAULTS |= {"source_data": None, "source_samples": None}
_NOT_OF_A_VARIANT = ("method", "continual", "seed", "batch_size", "options", "revision")
_PATHS = ("source_data", "source_stats")


@dataclass(frozen=True)
class Variant:
    method: str
    name: str
    settings: tuple[tuple[str, str], ...]
    """Those that the label names, as they are written in it."""
    steered: bool

    def label(self, without: Sequence[str] = ()) -> str:
        words = [
            key.replace("_", "-") + ("" if key in SWITCHES and value == "true" else f"={value}")
            for key, value in self.settings
            if key not in without
        ]
        return " ".join([self.name, *words, *["(steered)"] * self.steered])


def preset(run: Run, method: str | None = None) -> dict[str, Any]:
    """What the run's method, or another, would have been given had the user said nothing."""
    config, spec = run.config, run.spec if method is None else METHODS[method]
    if config["dataset"] not in PRESETS:
        return _DEFAULTS
    return _DEFAULTS | preset_values(config["dataset"], spec, config["continual"], config.get("model", ""))


def method_settings(run: Run) -> dict[str, Any]:
    """The settings that the run's method reads."""
    defaults = preset(run)
    unread = {*_NOT_OF_A_VARIANT, *unread_settings(run.spec)}
    values = {name: run.config.get(name, defaults[name]) for name in _DEFAULTS if name not in unread}
    return values | {f"options.{name}": value for name, value in run.config.get("options", {}).items()}


def departures(run: Run) -> set[str]:
    """The settings in which a run left its preset."""
    defaults = preset(run)
    return {name for name, value in method_settings(run).items() if value != defaults.get(name)}


def name_variants(runs: Sequence[Run], batch_sizes: dict[Run, int]) -> dict[Run, Variant]:
    """`batch_sizes` are those of the runs' tables. A run that has another says so."""
    methods = dict.fromkeys(run.method for run in runs)
    short = [short_name(method) for method in methods]
    variants = {}
    for method in methods:
        name = short_name(method) if short.count(short_name(method)) == 1 else method
        settings = {run: method_settings(run) for run in runs if run.method == method}
        varied = {key: [values.get(key) for values in settings.values()] for key in _varied(settings)}
        for run, values in settings.items():
            named = [(key, _spell(key, values.get(key), among)) for key, among in varied.items()]
            if run.config["batch_size"] != batch_sizes[run]:
                named.append(("batch_size", str(run.config["batch_size"])))
            named += [(key, plain(values[key])) for key, off in SWITCHES.items() if values[key] != off]
            variants[run] = Variant(method, name, tuple(named), run.summary.steered)
    return variants


def _varied(settings: dict[Run, dict[str, Any]]) -> list[str]:
    """What differs between one method's runs, other than through the presets of different data sets or weights."""
    departed = set().union(*map(departures, settings))
    varied = []
    for key in dict.fromkeys(key for values in settings.values() for key in values if key not in SWITCHES):
        seen: dict[str, list[Any]] = {}
        for run, values in settings.items():
            scope = "" if key in departed else f"{run.config['dataset']} {run.config.get('fingerprint')}"
            seen.setdefault(scope, []).append(values.get(key))
        if any(value != values[0] for values in seen.values() for value in values):
            varied.append(key)
    return varied


def _spell(key: str, value: object, among: Iterable[object]) -> str:
    if value is None:
        return "all" if key == "source_samples" else "none"
    if key in _PATHS:
        name = PurePath(str(value)).name
        return name if all(other == value or PurePath(str(other)).name != name for other in among) else str(value)
    return json.dumps(value) if isinstance(value, dict) else plain(value)
