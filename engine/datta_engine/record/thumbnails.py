"""Small copies of some of a batch's images. The record keeps them, so that a replay needs no data set."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 24


def thumbnail_places(batch_size: int, count: int) -> list[int]:
    """Which images of a batch get a thumbnail. They are spread evenly, since neighbours tend to share a class."""
    count = min(count, batch_size)
    return [(2 * place + 1) * batch_size // (2 * count) for place in range(count)]


def pack_thumbnails(pixels: NDArray[np.uint8], count: int) -> bytes:
    """One JPEG with up to `count` of the images side by side, or nothing if `count` is 0."""
    places = thumbnail_places(len(pixels), count)
    if not places:
        return b""
    strip = Image.fromarray(np.concatenate([pixels[place] for place in places], axis=1))
    file = io.BytesIO()
    strip.resize((SIDE * len(places), SIDE), Image.Resampling.BOX).save(file, "JPEG", quality=80)
    return file.getvalue()


def unpack_thumbnails(jpeg: bytes) -> list[Image.Image]:
    """The pictures in a strip. A damaged strip has none."""
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as strip:
            if strip.height != SIDE:
                return []
            return [strip.crop((left, 0, left + SIDE, SIDE)).convert("RGB") for left in range(0, strip.width, SIDE)]
    except (OSError, Image.DecompressionBombError):
        return []
