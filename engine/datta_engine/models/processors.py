"""Finds out what a Hugging Face image processor does, by running it on test pictures.

Its settings alone do not tell. Each processor class reads `size`, `crop_pct` and the rest in a way of its own.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from PIL import Image
from torch import Tensor

from datta_engine.core.errors import InputError
from datta_engine.core.notes import Notes
from datta_engine.core.preprocessing import Preprocessing

_WIDTH, _HEIGHT = 331, 200
_CLOSE = 1.0
"""The mean difference in grey levels up to which two resizers count as the same. They round differently."""
_MODES: tuple[Literal["center", "squash"], ...] = ("center", "squash")
_FILTERS: tuple[Any, ...] = ("bilinear", "bicubic", "nearest", "lanczos")


@dataclass
class ProcessorInputs:
    mean: list[float]
    std: list[float]
    bgr: bool
    """The model takes its channels as blue, green and red, as MobileViT does."""
    preprocessing: Preprocessing


def measure_processor(processor: Any, name: str, notes: Notes) -> ProcessorInputs:
    def process(picture: Image.Image) -> Tensor:
        return processor(images=picture, return_tensors="pt")["pixel_values"][0].double()

    plain = [process(Image.new("RGB", (_WIDTH, _HEIGHT), colour)) for colour in ("black", "white", "red")]
    channels, height, side = plain[0].shape
    if channels != 3 or height != side:
        raise InputError(f"{name} does not take square RGB images: its processor makes {channels}×{height}×{side}.")
    black, white, red = (values[:, side // 2, side // 2] for values in plain)
    std = 1 / (white - black)
    mean = -black * std
    bgr = bool((red * std + mean).argmax() == 2)

    # Two pictures, so that the crop's margin is odd in one of them and its rounding shows.
    noise = np.random.default_rng(0).integers(0, 256, (_HEIGHT // 2, _WIDTH // 2, 3), np.uint8)
    pictures = [Image.fromarray(noise).resize((width, _HEIGHT), Image.Resampling.NEAREST) for width in (_WIDTH, 334)]
    made = [((process(picture).permute(1, 2, 0) * std + mean) * 255).numpy() for picture in pictures]
    wanted = np.stack(made)[..., :: -1 if bgr else 1]

    def difference(way: Preprocessing) -> float:
        return float(np.abs(np.stack([_prepare(picture, way) for picture in pictures]) - wanted).mean())

    by_timm = hasattr(processor, "data_config")  # timm's own transform, which rounds as torchvision does
    ways = [
        Preprocessing(side, resize, interpolation, mode, round_down=not by_timm, always=True)
        for resize, interpolation, mode in product(sorted(_sizes(processor, side)), _FILTERS, _MODES)
    ]
    best = min(ways, key=difference)
    if difference(best) > _CLOSE:
        notes.notice(f"The image processor of {name} does more than scale and crop, so predictions may differ from it.")
    return ProcessorInputs(mean.round(decimals=6).tolist(), std.round(decimals=6).tolist(), bgr, best)


def _sizes(processor: Any, side: int) -> set[int]:
    """Return each size that the processor might scale a picture to before it crops."""
    settings = getattr(processor, "data_config", None) or processor.to_dict()
    size = settings.get("size") or {}
    stated = {side, *(value for value in (size.values() if isinstance(size, dict) else [size]) if value)}
    ratios = 1, 0.875, settings.get("crop_pct") or 1
    return {int(length / ratio) for length in stated for ratio in ratios if length / ratio >= side}


def _prepare(picture: Image.Image, way: Preprocessing) -> Any:
    width = way.resize if way.mode == "squash" else way.resize * picture.width // picture.height
    scaled = picture.resize((width, way.resize), Image.Resampling[way.interpolation.upper()])
    left, top = ((n - way.side) // 2 if way.round_down else round((n - way.side) / 2) for n in scaled.size)
    return np.asarray(scaled.crop((left, top, left + way.side, top + way.side)))
