"""From a sweep file and flags to the settings and the name of each run."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datta_engine.core.errors import InputError, suggest
from datta_engine.spec.config import merge
from datta_engine.spec.fields import absolute
from datta_engine.spec.files import find_file, fold_keys, read_file
from datta_engine.spec.registry import short_name
from datta_engine.spec.settings import Settings, validate

MOST_RUNS = 20_000
_LONGEST_NAME = 120
_SELECTORS = ("dataset", "method")
"""The rest of a case is written for its value of these, so a flag for one of them chooses among the cases."""
_TABLES = ("[grid]", "[[cases]]", "[slurm]")
_FOLDERS = {"data_dir": "data", "model_dir": "models"}

Axes = dict[str, list[Any]]


@dataclass(frozen=True)
class Point:
    name: str
    """Says what varies, in characters that are safe in a path and a shell. Two points may have the same."""
    settings: Settings


@dataclass(frozen=True)
class Sweep:
    name: str
    folder: Path
    points: list[Point]
    varied: frozenset[str]
    """The settings in which the file tells its runs apart."""
    slurm: dict[str, Any]


def read_sweep(config: Path, flags: Mapping[str, Any], environment: Mapping[str, Any] = {}) -> Sweep:
    """Resolve every run, merging those that come out the same."""
    shared = read_file(config)
    slurm = _table(shared.pop("slurm", {}), "[slurm]", config)
    written = _cases(shared.pop("grid", {}), shared.pop("cases", [{}]), config)
    out = flags.get("out", shared.pop("out", None))
    flags = {key: value for key, value in flags.items() if key != "out"}
    _check_shared(shared, config)

    cases = [{key: [value] for key, value in shared.items()} | case for case in written]
    for key in filter(flags.__contains__, _SELECTORS):
        cases = _select(cases, key, flags[key], config)
    cases = [{key: values[:1] if key in flags else values for key, values in case.items()} for case in cases]
    if sum(math.prod(map(len, case.values())) for case in cases) > MOST_RUNS:
        raise InputError(f"{config} describes more than {MOST_RUNS:,} runs, the most in one sweep. Split its grid.")

    varied = _varied(written)
    found: dict[str, tuple[Settings, list[str]]] = {}
    for case in cases:
        for combination in itertools.product(*case.values()):
            values = dict(zip(case, combination, strict=True))
            settings = merge(flags, _with_folders(values, {**environment, **values, **flags}), config, environment)
            found.setdefault(settings.model_dump_json(), (settings, [key for key in varied if key in values]))

    name = _safe(find_file(config).stem) or "sweep"
    trial = "-demo" * ("dataset" in flags and settings.dataset == "demo")
    folder = validate(Settings, {"out": out}).out or absolute(Path("runs", name + trial))
    return Sweep(name, folder, _named(list(found.values())), frozenset(varied), slurm)


def _check_shared(shared: Mapping[str, Any], config: Path) -> None:
    """Name the two slips that the settings' own messages would not explain."""
    for key, value in shared.items():
        field = Settings.model_fields.get(key)
        if not field and isinstance(value, dict | list) and not suggest(key, Settings.model_fields):
            raise InputError(f"There is no setting or table {key!r} in {config}.{suggest(f'[{key}]', _TABLES)}")
        if field and isinstance(value, list) and "tuple" not in str(field.annotation):
            raise InputError(f"{key} in {config} is a list. Move it under [grid] to make a run of each value.")


def _table(content: object, title: str, config: Path) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise InputError(f"{title} in {config} must be a table, with a name and a value on each line.")
    return fold_keys(content, config)


def _axes(content: object, title: str, config: Path) -> Axes:
    axes = _table(content, title, config)
    for key, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"{key} in {title} of {config} must be a list of at least one value, in square brackets.")
    return axes


def _cases(grid: object, cases: object, config: Path) -> list[Axes]:
    """Each case with the grid that it is crossed with. Its own values and its own grid override that one."""
    if not isinstance(cases, list) or not cases:
        raise InputError(f"The cases in {config} must be tables, each under a line [[cases]] with double brackets.")
    common, result = _axes(grid, "[grid]", config), []
    for content in cases:
        case = _table(content, "[[cases]]", config)
        axes = _axes(case.pop("grid", {}), "[cases.grid]", config)
        if twice := sorted(case.keys() & axes.keys()):
            raise InputError(f"A case in {config} sets {twice[0]} twice, once in its grid. Keep one.")
        own = {key: [value] for key, value in case.items()} | axes
        result.append(own | {key: values for key, values in common.items() if key not in own})
    for key in dict.fromkeys(itertools.chain(*result)):
        if key == "out":
            raise InputError(f"out cannot vary in {config}: it is the folder of the whole sweep. Move it to the top.")
        if key not in Settings.model_fields:
            raise InputError(f"There is no setting {key!r} in {config}.{suggest(key, Settings.model_fields)}")
    return result


def _varied(cases: list[Axes]) -> list[str]:
    """The keys with more than one value, in the order in which a name has them."""
    keys = sorted(dict.fromkeys(itertools.chain(*cases)), key=lambda key: (key != "dataset", key != "method"))
    keys.sort(key=lambda key: key == "seed")
    return [key for key in keys if len({repr(value) for case in cases for value in case.get(key, [None])}) > 1]


def _select(cases: list[Axes], key: str, wanted: object, config: Path) -> list[Axes]:
    """Leave out the cases that are for other values, unless there is none for this one."""
    wanted = getattr(validate(Settings, {key: wanted}), key)

    def fits(case: Axes) -> bool:
        return any(getattr(validate(Settings, {key: value}, {key: config}), key) == wanted for value in case[key])

    if not any(key in case and fits(case) for case in cases):
        return cases
    return [case | {key: [wanted]} for case in cases if key not in case or fits(case)]


def _with_folders(values: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in `{data-dir}` and `{model-dir}`, with which a file names paths on a machine that it does not know."""

    def folder(match: re.Match[str]) -> str:
        key = f"{match[1].lower()}_dir"
        return str(given.get(key) or _FOLDERS[key])

    return {
        key: re.sub(r"(?i)^\{(data|model)[-_]dir\}", folder, value) if isinstance(value, str) else value
        for key, value in values.items()
    }


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._+]+", "-", text).strip("-._")


def _named(runs: list[tuple[Settings, list[str]]]) -> list[Point]:
    """Paths make long names and mostly follow from the data set, so they are left out unless they are needed."""
    brief = [
        _name(settings, [key for key in keys if not isinstance(getattr(settings, key), Path)])
        for settings, keys in runs
    ]
    uses = Counter(brief)
    return [
        Point(name if uses[name] == 1 else _name(settings, keys), settings)
        for name, (settings, keys) in zip(brief, runs, strict=True)
    ]


def _name(settings: Settings, keys: list[str]) -> str:
    words = []
    for key in keys:
        value, label = getattr(settings, key), key.replace("_", "-")
        if key in _SELECTORS:
            words.append(short_name(value))
        elif isinstance(value, bool):
            words.append(label if value else f"no-{label}")
        elif isinstance(value, dict):
            words += [f"{option}-{_text(setting)}" for option, setting in value.items()]
        elif value is not None:
            words.append(f"{label}-{_text(value)}")
    return "_".join(filter(None, map(_safe, words)))[:_LONGEST_NAME] or _safe(short_name(settings.method)) or "run"


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return "+".join(map(_text, value[:3])) + (f"+{len(value) - 3}" if len(value) > 3 else "")
    return f"{value:g}" if isinstance(value, float) else Path(str(value)).name
