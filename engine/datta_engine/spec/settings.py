"""Joins the groups of settings into one flat set. Flags, experiment files and `adapt()` are all checked against it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator

from datta_engine.core.errors import InputError, suggest
from datta_engine.spec.common import CommonSettings
from datta_engine.spec.data import CORRUPTED, ONLY_FOR, DataSettings, OwnImageSettings
from datta_engine.spec.fields import Count, Folded, Group, OptionalFolder, flag
from datta_engine.spec.live import InputSettings, check_input
from datta_engine.spec.methods.datta import DATTASettings
from datta_engine.spec.model import ModelSettings
from datta_engine.spec.registry import METHODS, OWN_SETTINGS, exact_method
from datta_engine.spec.stages import StageSettings


def _join_methods() -> type:
    """Return one class that extends the settings of every method."""
    groups = list(dict.fromkeys(spec.settings for spec in METHODS.values()))
    leaves = [group for group in groups if not any(other is not group and issubclass(other, group) for other in groups)]
    return type("EveryMethodSettings", tuple(leaves), {"__module__": __name__})


if TYPE_CHECKING:
    _EveryMethodSettings = DATTASettings  # the builder reads its `source_stats`
else:
    _EveryMethodSettings = _join_methods()


class MethodSettings(_EveryMethodSettings, StageSettings):
    """The settings that shape a method and its stages, wherever the images come from.

    It holds every method's settings under one flat set of keys, as config.json does. A method's code sees only its own
    class of settings, and `registry.unread_settings` lists the rest.
    """

    @field_validator("method")
    @classmethod
    def _known_method(cls, value: str) -> str:
        return exact_method(value)


class MachineSettings(Group):
    device: Annotated[str, Folded] = Field("auto", description="auto, cpu, cuda, cuda:N or mps.")
    workers: Count | None = Field(
        None,
        ge=0,
        le=256,
        description="Processes that read images ahead, on Linux; chosen for the device if not given.",
    )
    thumbnails: Count = Field(8, ge=0, le=256, description="Images of each batch that the record keeps a thumbnail of.")
    out: OptionalFolder = Field(None, description="The run directory; a new one under runs/ if not given.")

    @field_validator("device")
    @classmethod
    def _known_device(cls, value: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", value):
            raise ValueError("give auto, cpu, cuda, cuda:N or mps")
        return value


class Settings(MachineSettings, ModelSettings, InputSettings, OwnImageSettings, DataSettings, MethodSettings):
    """The settings of a whole experiment."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_input(dict(self))
        for name, datasets in ONLY_FOR.items():
            if self.dataset not in datasets and getattr(self, name) != type(self).model_fields[name].default:
                option = "--no-labels" if name == "labels" else flag(name)
                raise ValueError(f"{option} is for --dataset {datasets[0]} only")
        if self.schedule in ("gradual", "clean-between") and self.dataset not in CORRUPTED:
            raise ValueError(f"--schedule {self.schedule} is for the sets of corruptions: {', '.join(CORRUPTED)}")
        if self.schedule == "clean-between" and self.dataset != "demo" and not self.clean_data:
            raise ValueError("--schedule clean-between needs the clean test images: give --clean-data their folder")
        if self.source_data and self.source_stats and self.method in METHODS and METHODS[self.method].targets:
            raise ValueError("--source-data and --source-stats both give the source targets: keep one")
        return self


GROUPS: dict[str, type[Group]] = {
    "Data": DataSettings,
    "Live input": InputSettings,
    "Your own images": OwnImageSettings,
    "Model": ModelSettings,
    "Method": CommonSettings,
    "Stages, for any method": StageSettings,
    "Machine and record": MachineSettings,
}
"""The general settings, by their heading in `--help`."""
GENERAL = frozenset(Settings.model_fields.keys() - OWN_SETTINGS)

AnySettings = TypeVar("AnySettings", bound=MethodSettings)


def validate(
    kind: type[AnySettings], values: Mapping[str, Any], origins: Mapping[str, Path] | None = None
) -> AnySettings:
    """Check `values`, and raise `InputError` for the first bad one. `origins` gives the file that a value came from."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not first["loc"]:
            raise InputError(f"{reason}.") from None
        name = str(first["loc"][0])
        origin = (origins or {}).get(name)
        where = f" in {origin}" if origin else ""
        if first["type"] == "extra_forbidden":
            remedy = suggest(name, kind.model_fields) or " Use the names in `datta-tui run --help`."
            raise InputError(f"There is no setting {name!r}{where}.{remedy}") from None
        if first["type"] in ("too_short", "string_too_short"):
            reason = "it should not be empty"
        raise InputError(f"{flag(name)}{where} cannot be {values[name]!r}: {reason}.") from None
