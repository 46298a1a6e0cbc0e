"""Merges a data set's preset, the environment, an experiment file and flags into settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from datta_engine.core.errors import InputError, suggest
from datta_engine.spec.declaration import MethodSpec
from datta_engine.spec.fields import fold
from datta_engine.spec.files import read_file
from datta_engine.spec.plugins import check_options, gather_options, load_spec
from datta_engine.spec.presets import PRESETS, method_preset, preset_values, unknown_preset_keys
from datta_engine.spec.registry import METHODS, UNDECLARED
from datta_engine.spec.settings import GENERAL, AnySettings, Settings, validate

_PRESET_KEYS = ("dataset", "method", "continual", "model")
"""The settings that decide which preset applies."""
_TARGET_KEYS = {"source_data", "source_stats"}
_DEMO_BRINGS = {
    "model",
    "checkpoint",
    "checkpoint_key",
    "transform_input",
    "mean",
    "std",
    "data_dir",
    "source_samples",
    *_TARGET_KEYS,
}


def resolve(
    flags: Mapping[str, Any],
    config: Path | None = None,
    environment: Mapping[str, Any] = {},
    import_plugin: bool = True,
) -> Settings:
    """Merge the preset, the environment, the file and the flags. Each overrides the one before.

    A plug-in is imported for the settings that it declares, unless `import_plugin` is false.
    """
    from_file = read_file(config) if config else {}
    if from_file.keys() & {"grid", "cases", "tune"}:
        raise InputError(f"{config} describes several runs. Start them with `datta-tui sweep {config}`.")
    from_file.pop("slurm", None)
    return merge(flags, from_file, config, environment, import_plugin)


def merge(
    flags: Mapping[str, Any],
    from_file: Mapping[str, Any],
    config: Path | None,
    environment: Mapping[str, Any],
    import_plugin: bool = True,
) -> Settings:
    """Do what `resolve` does, for values that have already been read from the file `config`."""
    dropped: set[str] = set()
    if flags.keys() & _TARGET_KEYS:  # they are two ways to give one thing, so a flag for either overrides both
        dropped |= _TARGET_KEYS
    if fold(flags.get("dataset")) == "demo" != fold(from_file.get("dataset", "demo")):  # a trial of another set's file
        dropped |= _DEMO_BRINGS
    if from_file.get("input") and from_file.get("domains") == []:  # as such a run's config.json has it
        dropped.add("domains")
    from_file = {name: value for name, value in from_file.items() if name not in dropped}
    origins = {name: config for name in from_file if config and name not in flags}

    given = {**environment, **from_file, **flags}
    implied = {"dataset": "input"} if given.get("input") is not None else {}
    keys = validate(Settings, implied | {name: given[name] for name in _PRESET_KEYS if name in given}, origins)
    spec = load_spec(keys.method) if import_plugin else METHODS.get(keys.method, UNDECLARED)
    file_layer, flag_layer = (gather_options(spec, layer, GENERAL) for layer in (from_file, flags))
    chosen = {**implied, **environment, **file_layer, **flag_layer}
    if _declares_options(spec) and all(isinstance(layer.get("options"), dict) for layer in (file_layer, flag_layer)):
        chosen["options"] = file_layer["options"] | flag_layer["options"]
    continual = keys.continual if "continual" in given else PRESETS[keys.dataset].values.get("continual", False)
    return with_preset(Settings, spec, keys.method, chosen, keys.dataset, continual, keys.model, origins)


def with_preset(
    kind: type[AnySettings],
    spec: MethodSpec,
    method: str,
    chosen: Mapping[str, Any],
    dataset: str,
    continual: bool,
    model: str = "",
    origins: Mapping[str, Path] | None = None,
) -> AnySettings:
    """Put the user's `chosen` values on top of the preset, and check them. A plug-in's own end up in `options`."""
    if unknown := unknown_preset_keys(spec):
        raise InputError(f"MethodSpec's preset {unknown[0]!r} fits no run.{suggest(unknown[0], PRESETS)}")
    preset = preset_values(dataset, spec, continual, model)
    preset = {name: value for name, value in preset.items() if name in kind.model_fields or name not in GENERAL}
    if _declares_options(spec):
        for name in chosen.keys() - kind.model_fields.keys():
            if hint := suggest(name, spec.own_settings):
                raise InputError(f"There is no setting {name!r}.{hint}")
    checked = validate(kind, preset | dict(chosen), origins)
    # Built anew, so that `model_fields_set` is what the user chose.
    settings = cast(AnySettings, kind.model_construct(set(chosen), **dict(checked)))
    if not _declares_options(spec):
        return settings
    declared = method_preset(dataset, spec, continual, model)
    options = {name: declared[name] for name in spec.own_settings if name in declared} | settings.options
    return settings.model_copy(update={"options": check_options(spec, method, options)})


def _declares_options(spec: MethodSpec) -> bool:
    return not spec.code and spec is not UNDECLARED


def rival_settings(settings: Settings, method: str) -> Settings:
    """Return the settings for `--against`: another method on the same batches, at its own preset's rate."""
    try:
        method = validate(Settings, {"method": method}).method
    except InputError as error:
        raise InputError(str(error).replace("--method", "--against")) from None
    spec, main = load_spec(method), load_spec(settings.method)
    shared = {name: value for name, value in settings if name not in ("lr", "optimizer", "out")}
    # Where the user left one of the rival's settings to the preset, the rival's own preset decides.
    preset = preset_values(settings.dataset, main, settings.continual, settings.model)
    for name in spec.own_settings.keys() - GENERAL:
        if name in shared and (not spec.code or shared[name] == preset.get(name, Settings.model_fields[name].default)):
            del shared[name]
    if _declares_options(spec):
        shared["options"] = {name: value for name, value in settings.options.items() if name in spec.own_settings}
    if spec.targets and settings.source_stats:
        del shared["source_data"]
    return resolve(shared | {"method": method, "thumbnails": 0})
