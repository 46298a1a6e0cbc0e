"""The settings of `--input`: frames that are read as they come."""

from typing import Annotated

from pydantic import Field

from datta_engine.spec.fields import Group, Metavar


class InputSettings(Group):
    input: Annotated[str | None, Metavar("SOURCE")] = Field(None, min_length=1)
