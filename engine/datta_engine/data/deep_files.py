"""Reads every bit of a PNG, PPM or TIFF file that has more than 8 bits a channel.

Pillow drops the low byte of 16-bit colour, has no float64 or float colour, and misreads some deep TIFFs.
"""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import ImageFile

from datta_engine.data.depth import DeepPicture
from datta_engine.data.metadata import strip

if TYPE_CHECKING:
    from tifffile import TiffPage

_WHITE_IS_ZERO, _GREY, _RGB = 0, 1, 2


def deep_reader(opened: ImageFile.ImageFile, file: BinaryIO) -> Callable[[], DeepPicture] | None:
    """Return what reads a deep PNG or PPM file, or None for any other."""
    if opened.format not in ("PNG", "PPM"):
        return None
    codec, _, offset, arguments = opened.tile[0]
    largest = arguments[-1] if codec.startswith("ppm") and isinstance(arguments, tuple) else None

    def grey() -> DeepPicture:  # Pillow stretches a PGM file's stated range to 16 bits
        return DeepPicture(np.asarray(opened), None if largest in (None, 65535) else (0, 65535))

    def colour_png() -> DeepPicture:
        from imagecodecs import png_decode

        file.seek(0)
        values = png_decode(strip(file.read()).content)
        return DeepPicture(values[..., 0] if values.shape[2] == 2 else values[..., :3])

    def colour_ppm() -> DeepPicture:
        file.seek(offset)
        values = np.frombuffer(file.read(opened.width * opened.height * 6), ">u2")
        return DeepPicture(values.reshape(opened.height, opened.width, 3))

    if opened.mode.startswith(("I", "F")):
        return grey
    if opened.format == "PNG":
        return colour_png if ";16" in str(arguments) else None
    return colour_ppm if (codec, opened.mode, largest) == ("ppm", "RGB", 65535) else None


def deep_page(tiff: bytes | bytearray) -> "TiffPage | None":
    """Return the first page of a TIFF file if it is deep, and grey or RGB."""
    from tifffile import TiffFile

    page = TiffFile(io.BytesIO(tiff)).pages.first
    deep = page.dtype is not None and (page.dtype.itemsize > 1 or page.dtype.kind == "i")
    if not deep or page.photometric not in (_WHITE_IS_ZERO, _GREY, _RGB):
        return None
    if page.samplesperpixel not in ((3, 4) if page.photometric == _RGB else (1, 2)):
        raise ValueError(f"it has {page.samplesperpixel} channels, and is neither grey nor RGB")
    return page


def read_deep_page(page: "TiffPage") -> DeepPicture:
    if not all(page.databytecounts) or len(page.dataoffsets) < np.prod(page.chunked):  # tifffile would fill in black
        raise ValueError("some of its pixels are missing")
    values = page.asarray(maxworkers=1)
    if values.dtype.kind not in "uif":
        raise ValueError(f"its pixels are {values.dtype} numbers")
    channels = np.moveaxis(values, page.axes.index("S"), -1) if "S" in page.axes else values[..., None]
    packed = values.dtype.kind == "u" and page.bitspersample < 8 * values.itemsize
    return DeepPicture(
        channels[..., :3] if page.photometric == _RGB else channels[..., 0],
        (0, 2**page.bitspersample - 1) if packed else None,
        page.photometric == _WHITE_IS_ZERO and "PhotometricInterpretation" in page.tags,
    )
