"""Finds and decodes image files."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from datta_engine.core.errors import InputError
from datta_engine.core.limits import IMAGE_PIXELS, IMAGE_SIDE
from datta_engine.data.base import Indices, Pixels, is_content

_ENDINGS = (
    *(".jpeg", ".jpg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif", ".avif"),
    *(".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".nef"),  # not readable, and so named rather than passed over
)
_TOO_LARGE = f"it is beyond the limit of {IMAGE_PIXELS // 10**6} million pixels, or of {IMAGE_SIDE:,} a side"


@dataclass
class FileDomain:
    name: str
    labels: Indices
    folder: Path
    files: NDArray[np.bytes_]
    """Paths below `folder`, as one array: 50,000 `Path` objects would take ten times the memory."""
    side: int
    benchmark: bool = False
    """As in `read_image`."""

    def path(self, index: int) -> Path:
        return self.folder / os.fsdecode(self.files[index])

    def read(self, indices: Indices) -> Pixels:
        return np.stack([read_image(self.path(index), self.side, self.benchmark) for index in indices])


def is_image(name: str) -> bool:
    return is_content(name) and name.lower().endswith(_ENDINGS)


def image_names(folder: Path) -> list[str]:
    """The names of the images directly in a folder, sorted."""
    try:
        with os.scandir(folder) as found:
            return sorted(entry.name for entry in found if is_image(entry.name) and not entry.is_dir())
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None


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


class Unreadable(InputError):
    """Its arguments are the path and the cause."""

    def __str__(self) -> str:
        return "Cannot read the image {} ({}). Replace or remove it.".format(*self.args)


@cache
def _formats() -> list[str]:
    """Pillow knows more, but hands some to other programs."""
    Image.init()
    return [name for name in ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF") if name in Image.OPEN]


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Read the header of an image, whatever format its ending claims."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_formats()) as file:
            if file.width * file.height > IMAGE_PIXELS or max(file.size) > IMAGE_SIDE:
                raise Image.DecompressionBombError
            yield file
    except UnidentifiedImageError:
        raise Unreadable(path, f"it is none of {', '.join(_formats())}") from None
    except Image.DecompressionBombError:
        raise Unreadable(path, _TOO_LARGE) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise Unreadable(path, getattr(error, "strerror", None) or str(error)) from None


def read_image(path: Path, side: int, benchmark: bool = False) -> Pixels:
    """Decode one image as upright RGB of `side`×`side`. One of that size already is neither resized nor cropped.

    A `benchmark` image is treated as it was for the published scores: always resized, and never turned.
    """
    with open_image(path) as picture:
        if not benchmark:
            ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            picture = Image.fromarray((np.asarray(picture) >> 8).clip(0, 255).astype(np.uint8))
        picture = picture if picture.mode == "RGB" else picture.convert("RGB")
        return np.asarray(picture if picture.size == (side, side) and not benchmark else _fit(picture, side))


def _fit(picture: Image.Image, side: int) -> Image.Image:
    """Scale the short side and crop the centre. At 224 the short side becomes 256, as is usual for ImageNet."""
    short = 256 if side == 224 else side
    width, height = (short * length // min(picture.size) for length in picture.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    if max(width, height) > 16 * short:  # scaling all of a long, thin image could take gigabytes
        across, down = picture.width / width, picture.height / height
        box = left * across, top * down, (left + side) * across, (top + side) * down
        return picture.resize((side, side), Image.Resampling.BILINEAR, box)
    return picture.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + side, top + side))
