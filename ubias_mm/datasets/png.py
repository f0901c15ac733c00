"""Writing new pixels into a PNG file, whose other chunks stay as they are."""

import io
import struct
import zlib
from typing import Any

import cv2
import numpy as np
from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTH_AT, _COLOUR_TYPE_AT, _INTERLACE_AT = 24, 25, 28
_COLOUR_BIT, _ALPHA_BIT = 2, 4
# For each pass: its first row and column, and its steps down and across.
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
_FILTER_UP = 2


def is_plain(content: bytes) -> bool:
    """A PNG without 16 bits, orientation, animation, or a profile that libpng might complain of."""
    if not content.startswith(SIGNATURE) or content[_DEPTH_AT:_COLOUR_TYPE_AT] == b"\x10":
        return False
    return not any(name in content for name in (b"eXIf", b"acTL", b"iCCP"))


def bit_depth(content: bytes) -> int:
    return content[_DEPTH_AT]


def has_colour(content: bytes) -> bool:
    return bool(content[_COLOUR_TYPE_AT] & _COLOUR_BIT)


def encode_png_like(content: bytes, pixels: np.ndarray, shift: int = 8) -> bytes:
    """`pixels`, in the stored orientation, with the file's alpha and a 16-bit file's low bits."""
    samples = pixels if has_colour(content) else pixels[..., :1]
    alpha, deep = content[_COLOUR_TYPE_AT] & _ALPHA_BIT, bit_depth(content) == 16
    if alpha or deep:  # Pillow reads colour at 8 bits only.
        old: Any = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        old = np.atleast_3d(old)
        if deep:
            low = old[..., samples.shape[2] - 1 :: -1] & ((1 << shift) - 1)
            samples = samples.astype(np.uint16) << shift | low
        if alpha:
            samples = np.dstack([samples, old[..., -1]])
    start, end = _data_span(content)
    level = (1, 3, 6, 9)[content[start + 9] >> 6]  # zlib's header records it roughly.
    if deep or content[_INTERLACE_AT]:  # Pillow writes neither.
        data = _data_chunk(samples, bool(content[_INTERLACE_AT]), level)
    else:
        Image.fromarray(samples.squeeze()).save(buffer := io.BytesIO(), "PNG", compress_level=level)
        data = buffer.getvalue()
        data = data[slice(*_data_span(data))]
    return content[:start] + data + content[end:]


def _data_span(content: bytes) -> tuple[int, int]:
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


def _data_chunk(samples: np.ndarray, interlaced: bool, level: int) -> bytes:
    lines = []
    for top, left, down, across in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        part = samples[top::down, left::across].astype(samples.dtype.newbyteorder(">"), order="C")
        rows = np.diff(part.view(np.uint8).reshape(len(part), -1), axis=0, prepend=np.uint8(0))
        lines.append(np.insert(rows, 0, _FILTER_UP, axis=1).tobytes())
    chunk = b"IDAT" + zlib.compress(b"".join(lines), level)
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
