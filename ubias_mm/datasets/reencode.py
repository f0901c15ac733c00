"""Writing new pixels into a file that is otherwise like its original."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from ubias_mm.datasets import depth, jpeg, png
from ubias_mm.datasets.images import DECODE_ERRORS, JPEG_FORMATS, ImageFile, open_image, turn_back
from ubias_mm.watermark.index import digest_pixels
from ubias_mm.watermark.key import Key

SMALLEST_SIDE = 8
_MODES = {
    "JPEG": ("L", "RGB", "CMYK"),
    "MPO": ("L", "RGB"),
    "PNG": ("L", "LA", "RGB", "RGBA", "I;16"),
    "WEBP": ("RGB", "RGBA"),
    "AVIF": ("L", "RGB", "RGBA"),
    "BMP": ("L", "RGB"),
    "TIFF": ("L", "LA", "RGB", "RGBA", "I;16", "I;16B"),
    "PPM": ("L", "RGB", "I"),
    "JPEG2000": ("L", "LA", "RGB", "RGBA", "I;16"),
    "TGA": ("L", "LA", "RGB", "RGBA"),
    "PCX": ("L", "RGB"),
    "QOI": ("RGB", "RGBA"),
}
_LOSSLESS_TIFF = (
    "raw",
    "tiff_lzw",
    "tiff_adobe_deflate",
    "tiff_deflate",
    "packbits",
    "lzma",
    "zstd",
)
_BITS_A_SAMPLE, _ORIENTATION, _EXTRA_SAMPLES = 258, 274, 338  # TIFF tags.
_PREMULTIPLIED = (1,)
# The TIFF tags that say how samples are laid out: strips, planes, predictor, tiles and type.
_TIFF_LAYOUT = (262, 266, 273, 277, 278, 279, 284, 317, 322, 323, 324, 325, 338, 339)
_AVIF_DEEP, _AVIF_HALF_WIDTH, _AVIF_HALF_HEIGHT = 0x40, 0x08, 0x04  # Flags in the av1C box.
_CODESTREAM = b"\xff\x4f\xff\x51"  # How that of JPEG 2000 begins.


def obstacle(file: ImageFile) -> str | None:
    """Why marking would damage this file or make it stand out, if it would."""
    stored = file.stored
    if min(stored.size) < SMALLEST_SIDE:
        return f"under {SMALLEST_SIDE} pixels a side"
    if stored.format == "GIF":
        return "GIF"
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
        bits = {16 if stored.mode.startswith("I;16") else 8}
        tags = header.tag_v2
        plain = tags.get(_ORIENTATION, 1) == 1 and set(tags.get(_BITS_A_SAMPLE, ())) == bits
        if not plain or stored.info.get("compression") not in _LOSSLESS_TIFF:
            return "rotated, lossy or 16-bit colour TIFF"
        if tags.get(_EXTRA_SAMPLES) == _PREMULTIPLIED:
            return "TIFF with premultiplied alpha"
    if stored.format == "PPM":
        peak = depth.netpbm_peak(file.content)
        if not peak or (peak > 255 and stored.mode != "I"):
            return "16-bit colour PPM"
    if stored.format == "AVIF" and _avif_flags(file.content) & _AVIF_DEEP:
        return "AVIF of over 8 bits"
    if stored.format == "JPEG2000" and not _is_plain_jpeg2000(file):
        return "lossy or deep colour JPEG 2000"
    return None


def _avif_flags(content: bytes) -> int:
    return content[content.find(b"av1C") + 6]


def _is_plain_jpeg2000(file: ImageFile) -> bool:
    start = file.content.find(_CODESTREAM)
    bits, style = file.content[start + 42] + 1, file.content.find(b"\xff\x52", start + 42)
    reversible = file.content[style + 13] == 1
    return reversible and bits == (16 if file.stored.mode == "I;16" else 8)


def is_lossy(file: ImageFile) -> bool:
    if file.stored.format == "WEBP":
        return b"VP8L" not in _riff_chunk_names(file.content)
    return file.stored.format in (*JPEG_FORMATS, "AVIF")


def published_file(key: Key, file: ImageFile, row: int, labels: int | np.ndarray) -> bytes:
    """The changed image at this row of the key's index, as a release holds it."""
    pixels = key.publish(file.pixels, row, labels)
    return encode_like(file, pixels, key.kind_of(row).keeps_jpeg_planes)


def encode_like(file: ImageFile, pixels: np.ndarray, keep_planes: bool = False) -> bytes:
    """`pixels` with the format, mode, depth, alpha, metadata and codec settings of `file`.

    Args:
        keep_planes: See `encode_jpeg`.
    """
    pixels = turn_back(pixels, file.orientation)
    if file.content.startswith(png.SIGNATURE):
        return png.encode_png_like(file.content, pixels, file.shift)
    if (stored := file.stored).format in JPEG_FORMATS:
        original = turn_back(file.pixels, file.orientation) if keep_planes else None
        return jpeg.encode_jpeg(stored, file.content, pixels, original)
    if (old := depth.deep_samples(stored, file.content)) is not None:
        samples = depth.with_image_bits(old, pixels[..., 0], file.shift)
        if stored.format == "PPM":
            return depth.encode_pgm_like(file.content, samples)
        image = Image.fromarray(samples.astype(">u2" if stored.mode == "I;16B" else "<u2"))
    else:
        image = Image.fromarray(pixels if stored.mode.startswith("RGB") else pixels[..., 0])
    if stored.mode.endswith("A"):
        image.putalpha(stored.getchannel("A"))
    options = {k: v for k, v in stored.info.items() if k in ("dpi", "exif", "icc_profile", "xmp")}
    if stored.format == "WEBP":
        options |= dict(lossless=not is_lossy(file), quality=95, exact=True)
    elif stored.format == "AVIF":
        flags = _avif_flags(file.content)
        halved = bool(flags & _AVIF_HALF_WIDTH) + bool(flags & _AVIF_HALF_HEIGHT)
        options |= dict(
            subsampling="4:0:0" if stored.mode == "L" else ("4:4:4", "4:2:2", "4:2:0")[halved],
            quality=100 if stored.mode == "RGBA" else 95,  # Only 100 keeps the alpha exact.
            max_threads=1,  # So that the bytes do not depend on the machine's cores.
        )
    elif stored.format == "JPEG2000":
        options = dict(no_jp2=file.content.startswith(_CODESTREAM))
    elif stored.format == "TGA":
        options = {name: value for name, value in stored.info.items() if isinstance(name, str)}
    elif stored.format == "TIFF":
        return _encode_tiff(file, image)
    return _saved(image, stored.format, **options)


def _saved(image: Image.Image, format_name: str | None, **options: Any) -> bytes:
    image.save(buffer := io.BytesIO(), format_name, **options)
    return buffer.getvalue()


def _encode_tiff(file: ImageFile, image: Image.Image) -> bytes:
    """With all of the original's tags, unless its layout's tags would garble Pillow's samples."""
    compression = file.stored.info["compression"]
    with suppress(*DECODE_ERRORS):
        content = _saved(image, "TIFF", compression=compression, exif=file.stored.getexif())
        if np.array_equal(np.asarray(open_image(content, "")), np.asarray(image)):
            return content
    tags = open_image(file.content, "", decode=False).getexif()
    for tag in _TIFF_LAYOUT:
        tags.pop(tag, None)
    return _saved(image, "TIFF", compression=compression, exif=tags)


def as_reopened(file: ImageFile, pixels: np.ndarray, keep_planes: bool = False) -> np.ndarray:
    """What a loader would get from `encode_like(file, pixels)`.

    If Pillow does not write this file back faithfully, that is the original: the mark is lost.
    """
    if file.content.startswith(png.SIGNATURE):
        return pixels
    try:
        content = encode_like(file, pixels, keep_planes)
        new = ImageFile.decode(content, "", decoded_before=True).with_shift(file.shift)
    except DECODE_ERRORS:
        return file.pixels
    old, written = file.stored, new.stored
    if written.mode.endswith("A") and _alpha(written) != _alpha(old):
        return file.pixels
    return new.pixels if new.pixels.shape == pixels.shape else file.pixels


def released_digest(file: ImageFile, reopened: np.ndarray) -> int:
    """The pixel digest of the changed file, whose depth may read otherwise than the original's."""
    if file.shift != depth.HIGH_BYTE:
        reopened = ImageFile.decode(encode_like(file, reopened), "").pixels
    return digest_pixels(reopened)


def _alpha(image: Image.Image) -> bytes:
    return image.getchannel("A").tobytes()


def _riff_chunk_names(content: bytes) -> Iterator[bytes]:
    position = 12
    while position + 8 <= len(content):
        name, length = struct.unpack_from("<4sI", content, position)
        yield name
        position += 8 + length + length % 2
