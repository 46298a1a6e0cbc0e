"""From a data set's preset, an experiment file and flags to settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datta_engine.core.bundled import CONFIGS
from datta_engine.core.documents import BadDocument, read_json, read_toml
from datta_engine.core.errors import InputError, suggest
from datta_engine.core.limits import EXPERIMENT_BYTES, RECORD_BYTES
from datta_engine.record.directory import CONFIG, PROVENANCE, check_format
from datta_engine.spec.fields import fold
from datta_engine.spec.presets import preset_values
from datta_engine.spec.registry import is_datta
from datta_engine.spec.settings import Settings, validate

_PRESET_KEYS = ("dataset", "method", "continual", "model")
_TARGET_KEYS = {"source_data", "source_stats"}
_DEMO_BRINGS = {"model", "checkpoint", "mean", "std", "data_dir", "source_samples", *_TARGET_KEYS}
_TOML_FORM = """It should have one setting a line, as in method = "tent", and any Windows path in single quotes."""


def resolve(flags: Mapping[str, Any], config: Path | None = None, environment: Mapping[str, Any] = {}) -> Settings:
    """Merge the preset, the environment, the file and the flags. Each overrides the one before."""
    from_file = read_file(config) if config else {}
    if from_file.keys() & {"grid", "cases"}:
        raise InputError(f"{config} describes several runs. Start them with `datta-tui sweep {config}`.")
    return merge(flags, {name: value for name, value in from_file.items() if name != "slurm"}, config, environment)


def merge(
    flags: Mapping[str, Any], from_file: Mapping[str, Any], config: Path | None, environment: Mapping[str, Any]
) -> Settings:
    """As `resolve`, for values that have been read from `config`."""
    dropped: set[str] = set()
    if flags.keys() & _TARGET_KEYS:  # two ways to give one thing, so a flag for either overrides both
        dropped |= _TARGET_KEYS
    if fold(flags.get("dataset")) == "demo" != fold(from_file.get("dataset", "demo")):  # a trial of another set's file
        dropped |= _DEMO_BRINGS
    from_file = {name: value for name, value in from_file.items() if name not in dropped}
    origins = {name: config for name in from_file if config and name not in flags}
    chosen = {**environment, **from_file, **flags}
    keys = validate(Settings, {name: chosen[name] for name in _PRESET_KEYS if name in chosen}, origins)
    return validate(Settings, preset_values(keys.dataset, keys.method, keys.continual, keys.model) | chosen, origins)


def rival_settings(settings: Settings, method: str) -> Settings:
    """The settings for another method on the same batches. It learns at its own preset's rate."""
    try:
        method = validate(Settings, {"method": method}).method
    except InputError as error:
        raise InputError(str(error).replace("--method", "--against")) from None
    shared = {name: value for name, value in settings if name not in ("lr", "optimizer", "out")}
    if is_datta(method) and settings.source_stats:
        del shared["source_data"]
    return resolve(shared | {"method": method, "thumbnails": 0})


def bundled() -> dict[str, Path]:
    """The experiment files that come with the package, by name. A checkout has them at its root."""
    return {path.stem: path for path in sorted(CONFIGS.glob("*.toml"))}


def find_file(given: Path) -> Path:
    """The user's file, or else the bundled one of that name."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111, as Path.expanduser raises for an unknown user
    if len(given.parts) != 1 or os.path.isfile(path):  # noqa: PTH113, as Path.is_file raises on too long a name
        return path
    name, files = given.name.lower().replace("_", "-").removesuffix(".toml"), bundled()
    if name not in files:
        if os.path.isdir(path):  # noqa: PTH112
            return path
        raise InputError(
            f"Cannot read {given}: there is no such file.{suggest(name, files)} "
            f"Give --config or sweep an experiment file, or one of {', '.join(files)}."
        )
    return files[name]


def read_file(path: Path) -> dict[str, Any]:
    """The content of a TOML experiment file, or the settings in a run's config.json."""
    is_json = path.suffix.lower() == ".json"
    found = find_file(path)
    try:
        content = read_json(found, RECORD_BYTES) if is_json else read_toml(found, EXPERIMENT_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a TOML file or a run's {CONFIG}.") from None
    except BadDocument as fault:
        remedy = f"Mend it, or give a run's {CONFIG} as it was written." if is_json else _TOML_FORM
        raise InputError(f"{path} {fault}. {remedy}") from None
    if not content or not isinstance(content, dict):
        raise InputError(f"{path} holds no settings. Give --config a TOML file or a run's {CONFIG}.")
    if is_json and "format" in content:
        check_format(content["format"], path)
        content = {key: value for key, value in content.items() if key not in (*PROVENANCE, "out")}
    return fold_keys(content, path)


def fold_keys(content: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Spell a table's keys as the settings are, whatever their letter case and hyphens."""
    values: dict[str, Any] = {}
    for key, value in content.items():
        name = key.strip().lower().replace("-", "_")
        if name in values:
            raise InputError(f"{path} sets {name} twice. Keep one.")
        values[name] = value
    return values
