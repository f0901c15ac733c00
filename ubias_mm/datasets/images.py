"""Reading images into the package's convention: (H, W, 3) uint8 RGB, upright."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from ubias_mm.datasets import depth, png
from ubias_mm.datasets.parquet import Cell
from ubias_mm.errors import UbiasError
from ubias_mm.watermark import sketches
from ubias_mm.watermark.index import digest_pixels

LOADER_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm")
"""Those that every loader takes, and that every key covers."""

SUFFIXES = (
    *LOADER_SUFFIXES,
    *(".jfif", ".jpe", ".jif", ".jfi", ".pjpeg", ".pjp", ".mpo", ".apng", ".avif", ".gif"),
    *(".pnm", ".pbm", ".dib", ".jp2", ".j2k", ".tga", ".pcx", ".qoi"),
)
# Pillow's other readers stay out of reach of untrusted files: that of EPS runs Ghostscript.
FORMATS = (
    "JPEG",
    "PNG",
    "WEBP",
    "BMP",
    "TIFF",
    "PPM",
    "AVIF",
    "GIF",
    "JPEG2000",
    "QOI",
    "PCX",
    "TGA",
)
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}|P[1-6]\s+[#\d]"
    rb"|....(ftyp(avi[fs]|hei[cx]|mif1)|jP  )",
    re.DOTALL,
)
JPEG_FORMATS = ("JPEG", "MPO")  # Pillow calls a JPEG with a preview or a gain map an MPO.
MOST_PIXELS = 128_000_000
MOST_BYTES = 2**30
DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError)
# For each EXIF orientation: whether to transpose, and then OpenCV's code for the flip.
_TURNS = {
    1: (False, None),
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}


def looks_like_image(start: bytes) -> bool:
    """From a file's first 16 bytes."""
    return bool(_SIGNATURES.match(start))


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith(".")


@contextmanager
def enough_memory(name: str | Path) -> Iterator[None]:
    """Name the file if the work on it runs out of memory."""
    try:
        yield
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and not any(
            words in str(error) for words in ("Insufficient memory", "bad_alloc")
        ):
            raise
        raise UbiasError(
            f"{name}: there is not enough memory for it. Shrink it, or free some memory."
        ) from error


def read_bytes(path: str | Path) -> bytes:
    try:
        if cell := Cell.at(str(path)):
            return cell.read()
        with open(path, "rb", buffering=0) as file, enough_memory(path):
            if os.fstat(file.fileno()).st_size > MOST_BYTES:
                raise UbiasError(f"{path}: it has over {MOST_BYTES:,} bytes")
            return file.read()
    except OSError as error:
        raise UbiasError(f"{path}: cannot be read ({error.strerror})") from error


def open_image(content: bytes, name: str | Path, decode: bool = True) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except Image.UnidentifiedImageError as error:
        raise UbiasError(f"{name}: not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except DECODE_ERRORS as error:
        raise UbiasError(f"{name}: cannot be decoded ({error})") from error
    if image.width * image.height > MOST_PIXELS:
        raise _too_large(name)
    if decode:
        _load(image, name)
    return image


def _too_large(name: str | Path) -> UbiasError:
    return UbiasError(f"{name}: it has over {MOST_PIXELS:,} pixels, so shrink it")


def _load(image: Image.Image, name: str | Path) -> None:
    try:
        with enough_memory(name):
            image.load()
    except UbiasError:
        raise
    except DECODE_ERRORS as error:
        raise UbiasError(f"{name}: cannot be decoded ({error})") from error


def orientation(image: Image.Image) -> int:
    """The EXIF orientation that is left to apply: Pillow turns a TIFF by itself.

    Its `getexif` would also give an XMP orientation, which mm loaders do not follow.
    """
    if "exif" not in image.info:
        return 1
    tags = Image.Exif()
    with suppress(*DECODE_ERRORS, struct.error):  # Loaders ignore damaged EXIF too.
        tags.load(image.info["exif"])
        if (value := tags.get(ExifTags.Base.Orientation)) in _TURNS:
            return int(value)
    return 1


def upright_shape(image: Image.Image) -> tuple[int, int]:
    return image.size if orientation(image) in (5, 6, 7, 8) else image.size[::-1]


def turn_upright(pixels: np.ndarray, exif_orientation: int) -> np.ndarray:
    transposed, flip = _TURNS[exif_orientation]
    turned = cv2.transpose(pixels) if transposed else pixels
    return turned if flip is None else cv2.flip(turned, flip)


def turn_back(pixels: np.ndarray, exif_orientation: int) -> np.ndarray:
    return turn_upright(pixels, {6: 8, 8: 6}.get(exif_orientation, exif_orientation))


@dataclass(frozen=True)
class ImageFile:
    """A file's bytes, and its pixels as a trainer's loader sees them.

    Attributes:
        shift: In a 16-bit file, how many bits lie under the pixels: 4 if it holds 12-bit data.
    """

    content: bytes
    pixels: np.ndarray
    orientation: int = 1
    _opened: Image.Image | None = None
    shift: int = depth.HIGH_BYTE

    @cached_property
    def stored(self) -> Image.Image:
        """Pillow's reading of the file."""
        return self._opened or open_image(self.content, "", decode=False)

    @classmethod
    def decode(cls, content: bytes, name: str | Path, decoded_before: bool = False) -> ImageFile:
        """Decode a file's content.

        Args:
            decoded_before: OpenCV can then take a JPEG or a plain PNG: it is quicker to an
                array, but would let a damaged file pass.
        """
        with enough_memory(name):
            return cls._decode(content, name, decoded_before)

    @classmethod
    def _decode(cls, content: bytes, name: str | Path, decoded_before: bool) -> ImageFile:
        if (
            decoded_before
            and png.is_plain(content)
            and (pixels := _decode_quickly(content)) is not None
        ):
            return cls(content, pixels)
        stored, pixels, shift = open_image(content, name, decode=False), None, depth.HIGH_BYTE
        if decoded_before and stored.format in JPEG_FORMATS and stored.mode in ("RGB", "L"):
            pixels = _decode_quickly(content)
        if pixels is None:
            _load(stored, name)
            if (samples := depth.deep_samples(stored, content)) is not None:
                pixels = _shifted(samples, shift := depth.shift_of(samples))
            else:
                pixels = np.asarray(stored if stored.mode == "RGB" else stored.convert("RGB"))
        turn = orientation(stored)
        return cls(content, turn_upright(pixels, turn), turn, stored, shift)

    def with_shift(self, shift: int) -> ImageFile:
        """A 16-bit file, read from other bits."""
        if (
            shift == self.shift
            or (samples := depth.deep_samples(self.stored, self.content)) is None
        ):
            return self
        pixels = turn_upright(_shifted(samples, shift), self.orientation)
        return replace(self, pixels=pixels, shift=shift)

    def as_indexed(self, pixel_digest: int) -> ImageFile:
        """The reading that a key's row was made from. Some keys took every file's high byte."""
        other = self.with_shift(depth.HIGH_BYTE)
        return other if other is not self and digest_pixels(other.pixels) == pixel_digest else self

    @classmethod
    def read(cls, path: str | Path) -> ImageFile:
        return cls.decode(read_bytes(path), path)


def _shifted(samples: np.ndarray, shift: int) -> np.ndarray:
    return as_three_channels((samples >> shift).astype(np.uint8, order="C"))


def _decode_quickly(content: bytes) -> np.ndarray | None:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(content, np.uint8), flags)


def sketch_file(content: bytes, name: str | Path, decoded_before: bool = False) -> bytes:
    """The picture's sketch. A large JPEG is decoded at a fraction of its size.

    Args:
        decoded_before: See `ImageFile.decode`.
    """
    stored = open_image(content, name, decode=False)
    if stored.format not in JPEG_FORMATS or min(stored.size) < 4 * sketches.SIDE:
        return sketches.sketch(ImageFile.decode(content, name, decoded_before).pixels)
    draft = stored.draft("RGB", (2 * sketches.SIDE,) * 2)
    _load(stored, name)
    small = stored.convert("RGB").resize(
        (sketches.SIDE,) * 2, Image.Resampling.HAMMING, draft[1] if draft else None
    )
    return sketches.sketch(turn_upright(np.asarray(small), orientation(stored)))


def encode_png(pixels: np.ndarray) -> bytes:
    """A PNG without metadata, of a 2-D array or an image."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def as_three_channels(pixels: np.ndarray) -> np.ndarray:
    grey = pixels.ndim == 2 or pixels.shape[2] == 1
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if grey else pixels


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


def resize(pixels: np.ndarray, shape: tuple[int, ...], *, is_mask: bool = False) -> np.ndarray:
    if pixels.shape[:2] == tuple(shape):
        return pixels
    smooth = cv2.INTER_AREA if shape[0] < len(pixels) else cv2.INTER_CUBIC
    method = cv2.INTER_NEAREST_EXACT if is_mask else smooth
    return cv2.resize(pixels, (shape[1], shape[0]), interpolation=method)


def cover(pixels: np.ndarray, shape: tuple[int, int], *, is_mask: bool = False) -> np.ndarray:
    """The largest central part with the proportions of `shape`, resized to it."""
    height, width = pixels.shape[:2]
    scale = min(height / shape[0], width / shape[1])
    rows, columns = (max(1, round(side * scale)) for side in shape)
    top, left = (height - rows) // 2, (width - columns) // 2
    return resize(pixels[top : top + rows, left : left + columns], shape, is_mask=is_mask)


def scaled_shape(shape: tuple[int, ...], short_side: int, longest: int = 4) -> tuple[int, int]:
    """`shape` with this short side, and at most `longest` times as long."""
    scale = short_side / min(shape[:2])
    height, width = (min(round(side * scale), longest * short_side) for side in shape[:2])
    return height, width
