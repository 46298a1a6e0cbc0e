"""The types of settings, forgiving in how a value is typed and strict in what it is."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field


def fold(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _three(value: object) -> object:
    values = value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, 3):
        raise ValueError("give one number, or three for red, green and blue")
    return [*values] * (3 // len(values))


def absolute(path: Path | str) -> Path:
    if "\0" in str(path):
        raise ValueError("it is no valid path")
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111, as Path.expanduser raises on an unknown user


def code_file(given: str) -> tuple[Path, str] | None:
    """The two parts of `FILE.py:NAME`, if that is what a model or a method is given as."""
    file, _, name = (part.strip() for part in given.rpartition(":"))
    return (absolute(file), name) if file.lower().endswith(".py") else None


Folded = BeforeValidator(fold)
Count = Annotated[int, Field(lt=2**63), BeforeValidator(_no_flag)]
Number = Annotated[float, BeforeValidator(_no_flag)]
UserPath = Annotated[Path, AfterValidator(absolute)]
Share = Annotated[Number, Field(ge=0, le=1)]
Channels = Annotated[tuple[Number, Number, Number], BeforeValidator(_three)]
