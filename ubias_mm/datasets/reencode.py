"""Writing new pixels into a file that is otherwise like its original."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from ubias_mm.datasets.images import ImageFile, open_image, orientation

SMALLEST_SIDE = 8
_MODES = {
    "JPEG": ("L", "RGB"),
    "PNG": ("L", "LA", "RGB", "RGBA", "I;16"),
    "WEBP": ("RGB", "RGBA"),
    "BMP": ("L", "RGB"),
    "TIFF": ("L", "RGB", "RGBA"),
    "PPM": ("L", "RGB"),
}
_LOSSLESS_TIFF = ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")
_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
_PNG_DEPTH_AT, _PNG_INTERLACE_AT = 24, 28
# How the standard Huffman table for luminance begins. A file without it has optimised tables.
_STANDARD_HUFFMAN = bytes([0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 0x7D])


@dataclass(frozen=True)
class JpegSettings:
    """Quantisation tables in natural order, and Pillow's code for the chroma subsampling."""

    tables: tuple[tuple[int, ...], ...]
    subsampling: int


def jpeg_settings(stored: Image.Image) -> JpegSettings | None:
    if not isinstance(stored, JpegImagePlugin.JpegImageFile):
        return None
    tables = tuple(tuple(table) for _, table in sorted(stored.quantization.items()))
    return JpegSettings(tables, JpegImagePlugin.get_sampling(stored))


def obstacle(file: ImageFile) -> str | None:
    """Why marking would damage this file or make it stand out, if it would."""
    stored = file.stored
    if min(stored.size) < SMALLEST_SIDE:
        return f"under {SMALLEST_SIDE} pixels a side"
    if stored.mode not in _MODES.get(stored.format or "", ()):
        return f"{stored.format} in mode {stored.mode}"
    if getattr(stored, "n_frames", 1) > 1:
        return "several frames"
    if stored.format == "PNG":
        if file.content[_PNG_DEPTH_AT] != (16 if stored.mode == "I;16" else 8):
            return f"{file.content[_PNG_DEPTH_AT]}-bit PNG in mode {stored.mode}"
        if file.content[_PNG_INTERLACE_AT] or "transparency" in stored.info:
            return "interlaced or colour-keyed PNG"
    jpeg = jpeg_settings(stored)
    if jpeg and stored.mode == "RGB":
        adobe_rgb = stored.info.get("adobe_transform") == 0
        if jpeg.subsampling == -1 or adobe_rgb:
            return "JPEG with an unusual colour layout"
    if stored.format == "TIFF":
        header: Any = open_image(file.content, "", decode=False)  # Decoding drops the orientation.
        plain = orientation(header) == 1 and set(header.tag_v2.get(258, ())) == {8}
        if not plain or stored.info.get("compression") not in _LOSSLESS_TIFF:
            return "rotated, deep or lossy TIFF"
    return None


def is_lossy(file: ImageFile) -> bool:
    if file.stored.format == "WEBP":
        return b"VP8L" not in _riff_chunk_names(file.content)
    return file.stored.format == "JPEG"


def encode_like(file: ImageFile, pixels: np.ndarray) -> bytes:
    """`pixels` with the format, mode, alpha, metadata and codec settings of `file`."""
    stored, image = file.stored, _as_stored(file, pixels)
    if jpeg := jpeg_settings(stored):
        coded = _save(
            image,
            "JPEG",
            qtables=jpeg.tables,
            subsampling=jpeg.subsampling,
            progressive="progressive" in stored.info,
            optimize=_STANDARD_HUFFMAN not in file.content,
        )
        return _with_jpeg_metadata(coded, file.content)
    if stored.format == "PNG":
        return _with_png_data(file.content, image)
    options = {k: v for k, v in stored.info.items() if k in ("dpi", "exif", "icc_profile", "xmp")}
    if stored.format == "WEBP":
        options |= dict(lossless=not is_lossy(file), quality=95, exact=True)
    elif stored.format == "TIFF":
        options = dict(compression=stored.info["compression"], exif=stored.getexif())
    return _save(image, stored.format, **options)


def as_reopened(file: ImageFile, pixels: np.ndarray) -> np.ndarray:
    """What a loader would get from `encode_like(file, pixels)`."""
    return ImageFile.decode(encode_like(file, pixels), "").pixels if is_lossy(file) else pixels


def _save(image: Image.Image, format_name: str | None, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format_name, **options)
    return buffer.getvalue()


def _as_stored(file: ImageFile, pixels: np.ndarray) -> Image.Image:
    stored = file.stored
    image = Image.fromarray(pixels if stored.mode.startswith("RGB") else pixels[..., 0])
    if orientation(stored) in _UNDO_ORIENTATION:
        image = image.transpose(_UNDO_ORIENTATION[orientation(stored)])
    if stored.mode == "I;16":
        return Image.fromarray(np.asarray(image, np.uint16) << 8 | np.asarray(stored) & 0xFF)
    if stored.mode.endswith("A"):
        image.putalpha(stored.getchannel("A"))
    return image


def _split_jpeg(content: bytes) -> tuple[bytes, bytes]:
    """The application and comment segments, and everything else after the start marker."""
    metadata, coding, position = b"", b"", 2
    while (position := content.index(0xFF, position)) and content[position + 1] != 0xDA:
        marker = content[position + 1]
        if marker in (0x00, 0xFF):  # Padding.
            position += 1
            continue
        end = position + 2 + int.from_bytes(content[position + 2 : position + 4], "big")
        if 0xE0 <= marker <= 0xEF or marker == 0xFE:
            metadata += content[position:end]
        else:
            coding += content[position:end]
        position = end
    return metadata, coding + content[position:]


def _with_jpeg_metadata(coded: bytes, original: bytes) -> bytes:
    return original[:2] + _split_jpeg(original)[0] + _split_jpeg(coded)[1]


def _png_data_span(content: bytes) -> tuple[int, int]:
    """Where the run of IDAT chunks starts and ends."""
    start, position = 0, 8
    while position + 8 <= len(content):
        length, name = struct.unpack_from(">I4s", content, position)
        if name == b"IDAT":
            start = start or position
        elif start:
            break
        position += length + 12
    return start, position


def _with_png_data(original: bytes, image: Image.Image) -> bytes:
    start, end = _png_data_span(original)
    # zlib's header records roughly how hard the encoder tried.
    coded = _save(image, "PNG", compress_level=(1, 3, 6, 9)[original[start + 9] >> 6])
    return original[:start] + coded[slice(*_png_data_span(coded))] + original[end:]


def _riff_chunk_names(content: bytes) -> Iterator[bytes]:
    position = 12
    while position + 8 <= len(content):
        name, length = struct.unpack_from("<4sI", content, position)
        yield name
        position += 8 + length + length % 2
