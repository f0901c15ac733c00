"""Writing new pixels into a file that is otherwise like its original."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from ubias_mm.datasets import jpeg, png
from ubias_mm.datasets.images import JPEG_FORMATS, ImageFile, open_image, turn_back

SMALLEST_SIDE = 8
_MODES = {
    "JPEG": ("L", "RGB", "CMYK"),
    "MPO": ("L", "RGB"),
    "PNG": ("L", "LA", "RGB", "RGBA", "I;16"),
    "WEBP": ("RGB", "RGBA"),
    "BMP": ("L", "RGB"),
    "TIFF": ("L", "RGB", "RGBA", "I;16"),
    "PPM": ("L", "RGB"),
}
_LOSSLESS_TIFF = ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")
_BITS_A_SAMPLE, _ORIENTATION = 258, 274  # TIFF tags.


def obstacle(file: ImageFile) -> str | None:
    """Why marking would damage this file or make it stand out, if it would."""
    stored = file.stored
    if min(stored.size) < SMALLEST_SIDE:
        return f"under {SMALLEST_SIDE} pixels a side"
    if stored.mode not in _MODES.get(stored.format or "", ()):
        return "a palette" if stored.mode == "P" else f"{stored.format} in mode {stored.mode}"
    if stored.format in JPEG_FORMATS:
        return None if jpeg.is_writable(stored, file.content) else "JPEG of an unusual layout"
    if getattr(stored, "n_frames", 1) > 1:
        return "several frames"
    if stored.format == "PNG" and (
        png.bit_depth(file.content) < 8 or "transparency" in stored.info
    ):
        return "PNG under 8 bits or with a transparent colour"
    if stored.format == "TIFF":
        header: Any = open_image(file.content, "", decode=False)  # Decoding drops the orientation.
        bits = {16 if stored.mode == "I;16" else 8}
        tags = header.tag_v2
        plain = tags.get(_ORIENTATION, 1) == 1 and set(tags.get(_BITS_A_SAMPLE, ())) == bits
        if not plain or stored.info.get("compression") not in _LOSSLESS_TIFF:
            return "rotated, lossy or 16-bit colour TIFF"
    return None


def is_lossy(file: ImageFile) -> bool:
    if file.stored.format == "WEBP":
        return b"VP8L" not in _riff_chunk_names(file.content)
    return file.stored.format in JPEG_FORMATS


def encode_like(file: ImageFile, pixels: np.ndarray) -> bytes:
    """`pixels` with the format, mode, depth, alpha, metadata and codec settings of `file`."""
    pixels = turn_back(pixels, file.orientation)
    if file.content.startswith(png.SIGNATURE):
        return png.encode_png_like(file.content, pixels)
    if (stored := file.stored).format in JPEG_FORMATS:
        return jpeg.encode_jpeg(stored, file.content, pixels)
    if stored.mode == "I;16":
        image = Image.fromarray(pixels[..., 0].astype(np.uint16) << 8 | np.asarray(stored) & 0xFF)
    else:
        image = Image.fromarray(pixels if stored.mode.startswith("RGB") else pixels[..., 0])
    if stored.mode.endswith("A"):
        image.putalpha(stored.getchannel("A"))
    options = {k: v for k, v in stored.info.items() if k in ("dpi", "exif", "icc_profile", "xmp")}
    if stored.format == "WEBP":
        options |= dict(lossless=not is_lossy(file), quality=95, exact=True)
    elif stored.format == "TIFF":
        options = dict(compression=stored.info["compression"], exif=stored.getexif())
    image.save(buffer := io.BytesIO(), stored.format, **options)
    return buffer.getvalue()


def as_reopened(file: ImageFile, pixels: np.ndarray) -> np.ndarray:
    """What a loader would get from `encode_like(file, pixels)`."""
    if not is_lossy(file):
        return pixels
    return ImageFile.decode(encode_like(file, pixels), "", sound=True).pixels


def _riff_chunk_names(content: bytes) -> Iterator[bytes]:
    position = 12
    while position + 8 <= len(content):
        name, length = struct.unpack_from("<4sI", content, position)
        yield name
        position += 8 + length + length % 2
