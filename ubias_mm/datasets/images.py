"""Reading images into the package's convention: (H, W, 3) uint8 RGB, upright."""

import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from ubias_mm.errors import UbiasError

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm")
MOST_PIXELS = 128_000_000
DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith(".")


def read_bytes(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UbiasError(f"{path}: cannot be read ({error.strerror})") from error


def open_image(content: bytes, name: str | Path, decode: bool = True) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content))
        if image.width * image.height > MOST_PIXELS:
            raise ValueError(f"it has over {MOST_PIXELS:,} pixels")
        if decode:
            image.load()
    except Image.UnidentifiedImageError as error:
        raise UbiasError(f"{name}: not an image") from error
    except DECODE_ERRORS as error:
        raise UbiasError(f"{name}: cannot be decoded ({error})") from error
    return image


def orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def upright_shape(image: Image.Image) -> tuple[int, int]:
    return image.size if orientation(image) in (5, 6, 7, 8) else image.size[::-1]


@dataclass(frozen=True)
class ImageFile:
    """A file's bytes, Pillow's reading of them, and the pixels as a trainer's loader sees them."""

    content: bytes
    stored: Image.Image
    pixels: np.ndarray

    @classmethod
    def decode(cls, content: bytes, name: str | Path) -> "ImageFile":
        stored = open_image(content, name)
        upright = stored if orientation(stored) == 1 else ImageOps.exif_transpose(stored)
        if upright.mode.startswith("I;16"):
            pixels = as_three_channels((np.asarray(upright) >> 8).astype(np.uint8))
        else:
            pixels = np.asarray(upright if upright.mode == "RGB" else upright.convert("RGB"))
        return cls(content, stored, pixels)

    @classmethod
    def read(cls, path: str | Path) -> "ImageFile":
        return cls.decode(read_bytes(path), path)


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
