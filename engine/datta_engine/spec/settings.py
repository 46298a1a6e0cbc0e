"""Every option of an experiment, with its default and its check. Flags, files and `adapt()` all pass through here."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator

from datta_engine.core.errors import InputError, suggest
from datta_engine.core.limits import BATCH_IMAGES
from datta_engine.spec.baseline_settings import BaselineSettings
from datta_engine.spec.class_lists import read_class_list
from datta_engine.spec.fields import Channels, Count, Folded, Number, UserPath, absolute, code_file, fold
from datta_engine.spec.presets import TEST_CORRUPTIONS
from datta_engine.spec.registry import METHODS, exact_method, is_datta

DatasetName = Annotated[
    Literal["demo", "cifar10-c", "cifar100-c", "imagenet-c", "imagenet-r", "imagenet-a", "imagenet-d", "folder"], Folded
]
_ONLY_FOR = {"subset": "imagenet-c", "classes": "folder", "labels": "folder", "image_size": "folder"}
_CORRUPTED = ("demo", "cifar10-c", "cifar100-c", "imagenet-c")


def _literal(text: str) -> object:
    """A number or a truth value if that is what the text spells."""
    try:
        return json.loads(text.lower())
    except (ValueError, RecursionError):
        return text


class MethodSettings(BaselineSettings):
    """The options that shape a method, wherever its images come from."""

    method: str = Field("datta", description=f"One of {', '.join(METHODS)}, or FILE.py:CLASS.")
    continual: bool = Field(
        False, description="Hide domain boundaries from the method. Otherwise it is reset at each one."
    )
    lr: Number = Field(1e-4, ge=0, description="Learning rate.")
    optimizer: Annotated[Literal["adam", "sgd", "plain-sgd"], Folded] = Field(
        "adam", description="Both kinds of SGD have momentum 0.9, and sgd's is Nesterov's."
    )
    alpha: Number = Field(0.5, ge=0, le=1, description="DA-TTA: the source's share of the normalization statistics.")
    theta: Number = Field(0.8, ge=0, le=1, description="DA-TTA: the confidence above which entropy is minimized.")
    tau: Number = Field(1.1, gt=0, description="DA-TTA: reset when the short average passes tau times the long one.")
    short_window: Count = Field(3, ge=1, description="DA-TTA: batches in the short average.")
    long_window: Count = Field(15, ge=2, description="DA-TTA: batches in the long average.")
    detector: Annotated[Literal["paper", "robust", "oracle"], Folded] = Field(
        "paper",
        description="What resets a method: DA-TTA's loss, the images' spectra for any method, or the true boundaries.",
    )
    sensitivity: Number = Field(1.0, gt=0, description="The robust detector: above 1, it fires on smaller shifts.")
    label_filter: bool = Field(False, description="Let the recent predictions weigh in on each image's class.")
    source_stats: str | None = Field(
        None, min_length=1, description="DA-TTA: a JSON file of source targets, or bn to derive them from the model."
    )
    options: dict[str, bool | int | float | str] = Field(
        {}, description="For a method of your own: its settings, as NAME=VALUE with commas between."
    )
    seed: Count = Field(0, ge=0, description="Seeds the stream and the method.")
    batch_size: Count = Field(64, ge=1, le=BATCH_IMAGES, description="Images per batch.")
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], Folded] = Field(
        "auto", description="The number format of the network's activations."
    )
    backend: Annotated[Literal["auto", "reference", "fast"], Folded] = Field(
        "auto", description="The step: plain PyTorch, or fused kernels. auto takes fast where that pays."
    )

    @field_validator("method")
    @classmethod
    def _known_method(cls, value: str) -> str:
        return exact_method(value)

    @field_validator("options", mode="before")
    @classmethod
    def _split_options(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        pairs = [pair.partition("=") for pair in value.split(",") if pair.strip()]
        if not all(name.strip() and equals for name, equals, _ in pairs):
            raise ValueError("give NAME=VALUE, with commas between")
        return {name.strip(): _literal(text.strip()) for name, _, text in pairs}

    @field_validator("source_stats", mode="before")
    @classmethod
    def _file_or_bn(cls, value: object) -> object:
        if fold(value) == "bn":
            return "bn"
        return str(absolute(value)) if value and isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _windows_differ(self) -> Self:
        if self.short_window >= self.long_window:
            raise ValueError(
                f"--short-window ({self.short_window}) must be less than --long-window ({self.long_window})"
            )
        return self


class Settings(MethodSettings):
    """A whole experiment."""

    dataset: DatasetName = Field("demo", description="The data set. It also chooses the paper's model and settings.")
    data_dir: UserPath | None = Field(None, description="The data set's folder, or its parent.")
    domains: tuple[str, ...] = Field(
        TEST_CORRUPTIONS, description="Domains in the order they are met, separated by commas."
    )
    severity: Count = Field(5, ge=1, le=5, description="The corruptions' severity, 1 to 5.")
    samples: Count | None = Field(None, ge=1, description="Images per domain; all if not given.")
    subset: Annotated[Literal["all", "robustbench"], Folded] = Field(
        "all", description="ImageNet-C: every image, or RobustBench's 5,000."
    )
    classes: tuple[str, ...] | None = Field(
        None, description="A folder: the class of each of the model's outputs, in a file or separated by commas."
    )
    labels: bool = Field(True, description="A folder: take its subfolders for classes. Otherwise they are domains.")
    image_size: Count | None = Field(
        None, ge=1, le=4096, description="A folder: the side that images are cut to; the model's own if not given."
    )
    order: Annotated[Literal["dirichlet", "sorted", "iid", "given"], Folded] = Field(
        "dirichlet", description="The order of images within a domain."
    )
    delta: Number = Field(0.1, gt=0, description="The Dirichlet parameter; smaller gives longer runs of one class.")
    schedule: Annotated[Literal["abrupt", "gradual", "mixed", "uneven", "clean-between"], Folded] = Field(
        "abrupt", description="How the domains follow one another."
    )
    rounds: Count = Field(1, ge=1, le=1000, description="How many times the whole stream is met.")
    clean_data: UserPath | None = Field(
        None, description="For clean-between: the clean test images, as <class>/<image> or a CIFAR set."
    )
    model: str = Field(
        "demo",
        min_length=1,
        description="A zoo name, torchvision:NAME, timm:NAME, robustbench:NAME or FILE.py:FUNCTION.",
    )
    checkpoint: UserPath | None = Field(None, description="Weights to load into the model.")
    mean: Channels | None = Field(None, description="With --std, the input normalization that the weights expect.")
    std: Channels | None = Field(None, description="With --mean, for pixels from 0 to 1.")
    model_dir: UserPath | None = Field(None, description="Where the zoo's weights are kept, in RobustBench's layout.")
    source_data: UserPath | None = Field(None, description="Clean images, in a folder or as the CIFAR archives unpack.")
    source_samples: Count | None = Field(
        None, ge=1, description="How many of the clean images to use; all if not given."
    )
    device: Annotated[str, Folded] = Field("auto", description="auto, cpu, cuda, cuda:N or mps.")
    workers: Count | None = Field(
        None,
        ge=0,
        le=256,
        description="Processes that read images ahead, on Linux; chosen for the device if not given.",
    )
    thumbnails: Count = Field(8, ge=0, le=256, description="Images of each batch that the record keeps a thumbnail of.")
    out: UserPath | None = Field(None, description="The run directory; a new one under runs/ if not given.")

    @field_validator("domains", mode="before")
    @classmethod
    def _split_domains(cls, value: object) -> object:
        names = value.split(",") if isinstance(value, str) else value
        if not isinstance(names, list | tuple):
            return names
        names = [name for name in map(fold, names) if name != ""]
        if not names and value != ():  # the empty tuple is a preset's way to say all that a folder has
            raise ValueError("it should not be empty")
        return names

    @field_validator("classes", mode="before")
    @classmethod
    def _read_classes(cls, value: object) -> object:
        return read_class_list(str(value)) if isinstance(value, str | Path) else value

    @field_validator("model")
    @classmethod
    def _whole_path(cls, value: str) -> str:
        return f"{code[0]}:{code[1]}" if (code := code_file(value)) else value

    @field_validator("device")
    @classmethod
    def _known_device(cls, value: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", value):
            raise ValueError("give auto, cpu, cuda, cuda:N or mps")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.mean is None) != (self.std is None):
            raise ValueError("--mean and --std go together: give both")
        if self.std and min(self.std) <= 0:
            raise ValueError("--std must be above 0")
        for name, dataset in _ONLY_FOR.items():
            if self.dataset != dataset and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{'--no-labels' if name == 'labels' else flag(name)} is for --dataset {dataset} only")
        if self.schedule in ("gradual", "clean-between") and self.dataset not in _CORRUPTED:
            raise ValueError(f"--schedule {self.schedule} is for the sets of corruptions: {', '.join(_CORRUPTED)}")
        if self.schedule == "clean-between" and self.dataset != "demo" and not self.clean_data:
            raise ValueError("--schedule clean-between needs the clean test images: give --clean-data their folder")
        if self.source_data and self.source_stats and is_datta(self.method):
            raise ValueError("--source-data and --source-stats both give the source targets: keep one")
        return self


Model = TypeVar("Model", bound=MethodSettings)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def validate(model: type[Model], values: Mapping[str, Any], origins: Mapping[str, Path] | None = None) -> Model:
    """Check `values`. `origins` gives the file of those that came from one, for the message."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not first["loc"]:
            raise InputError(f"{reason}.") from None
        name = str(first["loc"][0])
        origin = (origins or {}).get(name)
        where = f" in {origin}" if origin else ""
        if first["type"] == "extra_forbidden":
            remedy = suggest(name, model.model_fields) or " Use the names in `datta-tui run --help`."
            raise InputError(f"There is no setting {name!r}{where}.{remedy}") from None
        if first["type"] in ("too_short", "string_too_short"):
            reason = "it should not be empty"
        raise InputError(f"{flag(name)}{where} cannot be {values[name]!r}: {reason}.") from None
