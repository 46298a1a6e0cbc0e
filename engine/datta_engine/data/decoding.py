"""Decodes an image file of any format, colour mode, depth and orientation into an upright picture."""

import io
import logging
import stat
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from datta_engine.core.errors import InputError
from datta_engine.core.limits import IMAGE_BYTES, IMAGE_PIXELS, IMAGE_SIDE, MB
from datta_engine.data.depth import DeepPicture
from datta_engine.data.metadata import JPEG, PNG, TIFF, Stripped, exif_orientation, strip

if TYPE_CHECKING:
    from tifffile import TiffPage

Picture = Image.Image | DeepPicture
_Result = TypeVar("_Result")

_TOO_LARGE = f"it is beyond the limit of {IMAGE_PIXELS // 10**6} million pixels, or of {IMAGE_SIDE:,} a side"
_TURNS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, np.fliplr),
    3: (Image.Transpose.ROTATE_180, lambda values: np.rot90(values, 2)),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, np.flipud),
    5: (Image.Transpose.TRANSPOSE, lambda values: values.swapaxes(0, 1)),
    6: (Image.Transpose.ROTATE_270, lambda values: np.rot90(values, 3)),
    7: (Image.Transpose.TRANSVERSE, lambda values: np.rot90(values, 2).swapaxes(0, 1)),
    8: (Image.Transpose.ROTATE_90, np.rot90),
}
"""What makes each EXIF orientation upright, for Pillow and for an array."""
_WHITE_IS_ZERO, _GREY, _RGB = 0, 1, 2

for _library in "PIL", "tifffile", "imagecodecs":  # without a handler, their complaints land on the dashboard
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Unreadable(InputError):
    def __init__(self, path: Path, cause: str, remedy: str = "Replace or remove it.") -> None:
        super().__init__(path, cause, remedy)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return "Cannot read the image {} ({}). {}".format(*self.args)


@dataclass(frozen=True)
class Header:
    """What is known of an image before it is decoded."""

    size: tuple[int, int]
    """Width and height, before it is turned upright."""
    deep: bool = False
    alpha: bool = False
    more_frames: bool = False
    orientation: int | None = None
    """Known here only for a file whose metadata was stripped."""


def read_header(path: Path) -> Header:
    return _read(path, lambda header, load: header)


def decode(path: Path, upright: bool = True) -> Picture:
    """Return a file's first picture, whatever format its ending claims. Raise `Unreadable` if there is none."""
    picture, orientation = _read(path, lambda header, load: load())
    if not upright or orientation not in _TURNS:
        return picture
    transpose, turn = _TURNS[orientation]
    if isinstance(picture, DeepPicture):
        return replace(picture, values=turn(picture.values))
    return picture.transpose(transpose)


def decode_as_revision_1(path: Path, upright: bool = True) -> Image.Image:
    """Decode as the first release did, for the runs that it began. It misreads deep images and some turned TIFFs."""
    with _as_unreadable(path), Image.open(path, formats=_formats()) as opened:
        _check_size(opened.size)
        if upright:
            ImageOps.exif_transpose(opened, in_place=True)
        if opened.mode.startswith("I"):
            return Image.fromarray((np.asarray(opened) >> 8).clip(0, 255).astype(np.uint8)).convert("RGB")
        return opened.convert("RGB")


_Load = Callable[[], tuple[Picture, int | None]]
"""Decodes the pixels, and returns them with their orientation."""


def _read(path: Path, use: Callable[[Header, _Load], _Result]) -> _Result:
    with _as_unreadable(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            raise ValueError("it is empty" if stat.S_ISREG(status.st_mode) else "it is no ordinary file")
        if status.st_size > IMAGE_BYTES:
            raise ValueError(f"it is larger than the limit of {IMAGE_BYTES // MB:,} MB")
        with path.open("rb") as file:
            start = file.read(4)
            if not start.startswith(TIFF):  # a TIFF is always stripped: after a damaged tag, Pillow ignores the rest
                try:
                    return use(*_with_pillow(file, None))
                except Exception as error:
                    if not start.startswith((JPEG, PNG)) or isinstance(error, Image.DecompressionBombError):
                        raise
            file.seek(0)
            stripped = strip(file.read())
        if start.startswith(TIFF):
            return use(*_open_tiff(stripped))
        return use(*_with_pillow(io.BytesIO(stripped.content), stripped))


@contextmanager
def _as_unreadable(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UnidentifiedImageError:
        raise Unreadable(path, f"it is damaged, or none of {', '.join(_formats())}") from None
    except Image.DecompressionBombError:
        raise Unreadable(path, _TOO_LARGE) from None
    except ImportError:
        raise
    except Exception as error:  # on a damaged file, the decoders raise errors of nearly every type
        raise Unreadable(path, getattr(error, "strerror", None) or str(error) or "it is damaged") from None


@cache
def _formats() -> list[str]:
    """Return the formats that are read. Pillow knows more, but hands some of them to other programs."""
    Image.init()
    return [name for name in ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF") if name in Image.OPEN]


def _check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > IMAGE_PIXELS or max(size) > IMAGE_SIDE:
        raise Image.DecompressionBombError
    if not min(size):
        raise ValueError("it has no pixels")


def _with_pillow(file: BinaryIO, stripped: Stripped | None) -> tuple[Header, _Load]:
    opened = Image.open(file, formats=_formats())
    _check_size(opened.size)
    read_deep = _deep_reader(opened, file)
    more = stripped.more_pages if stripped else opened.format != "MPO" and getattr(opened, "is_animated", False)
    known = stripped.orientation if stripped else None

    def load() -> tuple[Picture, int | None]:
        opened.load()
        return read_deep() if read_deep else opened, known if stripped else _orientation(opened)

    return Header(opened.size, bool(read_deep), opened.has_transparency_data, more, known), load


def _orientation(opened: Image.Image) -> int | None:
    if isinstance(exif := opened.info.get("exif"), bytes) and (orientation := exif_orientation(exif)):
        return orientation
    with suppress(Exception):  # Pillow also looks in XMP and in ImageMagick's text chunks, either of which may be bad
        return int(opened.getexif()[ExifTags.Base.Orientation])
    return None


def _deep_reader(opened: ImageFile.ImageFile, file: BinaryIO) -> Callable[[], DeepPicture] | None:
    """Return what reads a deep PNG or PPM file, or None for any other. Pillow drops the low bits of colour ones."""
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


def _open_tiff(stripped: Stripped) -> tuple[Header, _Load]:
    """Give a deep TIFF to tifffile. Pillow lacks float colour and float64, and misreads planar and big-endian ones."""
    from tifffile import TiffFile

    page = TiffFile(io.BytesIO(stripped.content)).pages.first
    deep = page.dtype is not None and (page.dtype.itemsize > 1 or page.dtype.kind == "i")
    if not deep or page.photometric not in (_WHITE_IS_ZERO, _GREY, _RGB):
        return _with_pillow(io.BytesIO(stripped.content), stripped)
    _check_size((page.imagewidth, page.imagelength))
    _check_size((page.tilewidth or 1, page.tilelength or 1))
    if page.samplesperpixel not in ((3, 4) if page.photometric == _RGB else (1, 2)):
        raise ValueError(f"it has {page.samplesperpixel} channels, and is neither grey nor RGB")
    header = Header((page.imagewidth, page.imagelength), True, False, stripped.more_pages, stripped.orientation)
    return header, lambda: (_deep_tiff(page), stripped.orientation)


def _deep_tiff(page: "TiffPage") -> DeepPicture:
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
