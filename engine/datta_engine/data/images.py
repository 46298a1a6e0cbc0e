"""Finds and decodes image files."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from datta_engine.data.base import Pixels, is_content
from datta_engine.errors import InputError

_ENDINGS = (".jpeg", ".jpg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif")


def image_names(folder: Path) -> list[str]:
    """The names of the images directly in a folder, sorted."""
    return sorted(name for name in os.listdir(folder) if is_content(name) and name.lower().endswith(_ENDINGS))  # noqa: PTH208


def find_images(folder: Path) -> list[Path]:
    """The images at any depth below a folder, sorted. A folder that links lead to twice counts once."""
    found, seen = list[Path](), set[Path]()
    for parent, folders, _ in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = [] if real in seen else sorted(filter(is_content, folders))
        if real not in seen:
            found += [Path(parent, name) for name in image_names(real)]
        seen.add(real)
    return found


def read_image(path: Path, side: int) -> Pixels:
    """Decode one image as RGB of `side`×`side`. One of that size already is neither resized nor cropped."""
    try:
        with Image.open(path) as file:
            picture = file if file.mode == "RGB" else file.convert("RGB")
            return np.asarray(picture if picture.size == (side, side) else _fit(picture, side))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path} ({error}). Replace or remove it.") from None


def _fit(picture: Image.Image, side: int) -> Image.Image:
    """Scale the short side and crop the centre. At 224 the short side becomes 256, as is usual for ImageNet."""
    short = 256 if side == 224 else side
    width, height = (short * length // min(picture.size) for length in picture.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return picture.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + side, top + side))
