"""Gives a command one flag for each setting, so that the settings model is the only list of options."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer

from datta_engine.spec.baseline_settings import BaselineSettings
from datta_engine.spec.presets import PRESETS
from datta_engine.spec.settings import Settings, flag
from datta_tui.exits import say

if TYPE_CHECKING:
    from datta_engine.run.session import Session

_PANELS = {
    "Data": "dataset data_dir domains severity samples subset order delta seed batch_size",
    "Beyond the paper": "detector sensitivity label_filter schedule rounds clean_data",
    "Your own images": "classes labels image_size",
    "Model": "model checkpoint mean std model_dir source_data source_samples source_stats",
    "Method": "method continual lr optimizer alpha theta tau short_window long_window options",
    "Baselines": " ".join(BaselineSettings.model_fields),
    "Machine and record": "device precision backend workers thumbnails out",
}
_METAVARS = {
    "DIR": "data_dir model_dir source_data clean_data out",
    "FILE": "checkpoint source_stats classes",
    "A,B": "domains",
    "R,G,B": "mean std",
    "NAME": "dataset subset order model method optimizer device precision backend delta_loss detector schedule",
    "K=V": "options",
}
_ENVIRONMENT = {"data_dir": "DATTA_DATA_DIR", "model_dir": "DATTA_MODEL_DIR"}


def environment() -> dict[str, str]:
    return {name: value for name, variable in _ENVIRONMENT.items() if (value := os.environ.get(variable))}


@dataclass(frozen=True)
class Request:
    """An experiment as the user gave it."""

    flags: dict[str, Any]
    config: Path | None

    def resolve(self) -> Settings:
        from datta_engine.spec.config import resolve

        return resolve(self.flags, self.config, environment())

    def session(self, resume: Path | None) -> "Session":
        """A new run, or the stopped one in `resume`, having said what code of the user's that will run."""
        from datta_engine.run.session import Session
        from datta_engine.spec.config import read_file

        if resume is None:
            return Session(self.resolve())
        session = Session.resuming(resume, (read_file(self.config) if self.config else {}) | self.flags, environment())
        for notice in session.notices:
            say(notice)
        return session


def _help(name: str) -> str:
    field = Settings.model_fields[name]
    words = [field.description or ""]
    if get_origin(field.annotation) is Literal:
        words.append(f"One of {', '.join(get_args(field.annotation))}.")
    presets = [values for preset in PRESETS.values() for values in (preset.values, *preset.by_method.values())]
    if any(name in values for values in presets):
        words.append("Default: by data set.")
    elif field.default not in (None, "auto", {}) and not isinstance(field.default, tuple):
        words.append(f"Default: {field.default}.")
    if name in _ENVIRONMENT:
        words.append(f"Also {_ENVIRONMENT[name]}.")
    return " ".join(words)


def _parameter(name: str, kind: Any, option: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])


def _setting(name: str, panel: str) -> inspect.Parameter:
    """Values stay text here. The settings model converts and checks them, as it does for files."""
    if Settings.model_fields[name].annotation is bool:
        switch = f"{flag(name)}/--no-{flag(name)[2:]}"
        return _parameter(name, bool | None, typer.Option(switch, help=_help(name), rich_help_panel=panel))
    metavar = next((metavar for metavar, names in _METAVARS.items() if name in names.split()), "N")
    option = typer.Option(flag(name), help=_help(name), metavar=metavar, rich_help_panel=panel)
    return _parameter(name, str | None, option)


def takes_experiment(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's first parameter, a `Request`, by `--config` and the settings' flags."""
    settings = [_setting(name, panel) for panel, names in _PANELS.items() for name in names.split()]
    about = "A TOML file with the names of the flags, or a run's config.json. Flags override it."
    config = _parameter("config", Path | None, typer.Option("--config", help=about, metavar="FILE"))

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        flags = {setting.name: value for setting in settings if (value := given.pop(setting.name)) is not None}
        command(Request(flags, given.pop("config")), **given)

    parameters = [*list(inspect.signature(command).parameters.values())[1:], config, *settings]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
