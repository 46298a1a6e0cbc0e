"""From a data set's preset, an experiment file and flags to settings."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datta_engine.errors import InputError
from datta_engine.presets import preset_values
from datta_engine.record import PROVENANCE, check_format
from datta_engine.registry import is_datta
from datta_engine.settings import Settings, validate

_PRESET_KEYS = ("dataset", "method", "continual", "model")
_TARGET_KEYS = {"source_data", "source_stats"}


def resolve(flags: Mapping[str, Any], config: Path | None = None, environment: Mapping[str, Any] = {}) -> Settings:
    """Merge the preset, the environment, the file and the flags. Each overrides the one before."""
    from_file = _read(config) if config else {}
    if flags.keys() & _TARGET_KEYS:  # two ways to give one thing, so a flag for either overrides both
        from_file = {name: value for name, value in from_file.items() if name not in _TARGET_KEYS}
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


def _read(path: Path) -> dict[str, Any]:
    """The settings in a TOML experiment file, or in a run's config.json."""
    is_json = path.suffix.lower() == ".json"
    try:
        text = path.expanduser().read_text(encoding="utf-8-sig")
        content = json.loads(text) if is_json else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give --config an experiment file.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid {'JSON' if is_json else 'TOML'}: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings. Give --config a TOML file or a run's config.json.")
    if is_json and "format" in content:
        check_format(content["format"], path)
        content = {key: value for key, value in content.items() if key not in (*PROVENANCE, "out")}
    values: dict[str, Any] = {}
    for key, value in content.items():
        name = key.strip().lower().replace("-", "_")
        if name in values:
            raise InputError(f"{path} sets {name} twice. Keep one.")
        values[name] = value
    return values
