"""The settings that choose the model, its weights and its clean source images."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from datta_engine.spec.fields import Channels, Count, Group, Metavar, OptionalFile, OptionalFolder, code_file


class ModelSettings(Group):
    model: str = Field(
        "demo",
        min_length=1,
        description="A zoo name, torchvision:NAME, timm:NAME, robustbench:NAME or FILE.py:FUNCTION.",
    )
    checkpoint: OptionalFile = Field(None, description="Weights to load into the model.")
    mean: Annotated[Channels | None, Metavar("R,G,B")] = Field(
        None, description="With --std, the input normalization that the weights expect."
    )
    std: Annotated[Channels | None, Metavar("R,G,B")] = Field(None, description="With --mean, for pixels from 0 to 1.")
    model_dir: OptionalFolder = Field(None, description="Where the zoo's weights are kept, in RobustBench's layout.")
    source_data: OptionalFolder = Field(None, description="Clean images, in a folder or as the CIFAR archives unpack.")
    source_samples: Count | None = Field(
        None, ge=1, description="How many of the clean images to use; all if not given."
    )

    @field_validator("model")
    @classmethod
    def _absolute_file(cls, value: str) -> str:
        return f"{code[0]}:{code[1]}" if (code := code_file(value)) else value

    @model_validator(mode="after")
    def _whole_normalization(self) -> Self:
        if (self.mean is None) != (self.std is None):
            raise ValueError("--mean and --std go together: give both")
        if self.std and min(self.std) <= 0:
            raise ValueError("--std must be above 0")
        return self
