"""Writing new pixels into a JPEG file, with its own tables, metadata and whatever follows it."""

import io
import re
import struct
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Not padding, a stuffed byte or a restart.
_FRAMES, _HUFFMAN, _END, _SCAN, _RESTART_INTERVAL = (0xC0, 0xC1, 0xC2), 0xC4, 0xD9, 0xDA, 0xDD
_MULTI_PICTURE = re.compile(rb"\xff\xe2..MPF\x00", re.DOTALL)
_YCCK = 2  # Adobe's code for CMYK whose first three inks are stored as YCbCr.
# How the standard Huffman table for luminance begins. A file without it has optimised tables.
_STANDARD_HUFFMAN = bytes([0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 0x7D])
_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32
)
_BOTH_HALVED = 2
_SUBSAMPLING: dict[tuple[int, ...], int] = {
    (1, 1) * 3: 0,
    (1, 1) * 4: 0,
    (2, 1, 1, 1, 1, 1): 1,
    (2, 2, 1, 1, 1, 1): _BOTH_HALVED,
}


@dataclass(frozen=True)
class JpegSettings:
    """Each channel's quantisation table, and Pillow's code for the subsampling or else -1."""

    tables: tuple[tuple[int, ...], ...]
    subsampling: int


def jpeg_settings(stored: Image.Image) -> JpegSettings | None:
    if not isinstance(stored, JpegImagePlugin.JpegImageFile):
        return None
    tables = tuple(tuple(stored.quantization.get(layer[3], ())) for layer in stored.layer)
    factors = tuple(factor for layer in stored.layer for factor in layer[1:3])
    return JpegSettings(tables, 0 if stored.mode == "L" else _SUBSAMPLING.get(factors, -1))


def is_writable(stored: Image.Image, content: bytes) -> bool:
    settings = jpeg_settings(stored)
    frame = next((part for part in _header(content)[0] if part[1] in _FRAMES), None)
    if not settings or not frame or settings.subsampling == -1 or not all(settings.tables):
        return False
    plain_rgb = stored.info.get("adobe_transform") == 0 or frame[10::3] == b"RGB"
    return stored.mode != "RGB" or not plain_rgb


def encode_jpeg(
    stored: Image.Image, content: bytes, pixels: np.ndarray, original: np.ndarray | None = None
) -> bytes:
    """`pixels`, in the stored orientation, in place of the first picture of this file.

    Args:
        original: The file's own pixels. With them, only the difference is added to its YCbCr
            planes. That spares the loss of clipping to RGB and of resampling the colours again.
    """
    header, scans_at = _header(content)
    by_marker = {part[1]: part for part in header}
    settings, buffer = jpeg_settings(stored), io.BytesIO()
    assert settings
    if original is not None and stored.mode == "RGB":
        image = _changed_planes(content, cv2.subtract(pixels, original, dtype=cv2.CV_16S), settings)
    else:
        image = _as_coded(stored, pixels)
    image.save(
        buffer,
        "JPEG",
        qtables=settings.tables,
        subsampling=settings.subsampling,
        progressive="progressive" in stored.info,
        optimize=_STANDARD_HUFFMAN not in content[:scans_at],
        restart_marker_blocks=int.from_bytes(by_marker.get(_RESTART_INTERVAL, b"")[4:], "big"),
    )
    coded = buffer.getvalue()
    new_header, new_scans_at = _header(coded)
    old_ids, new_ids = (
        next(part for part in parts if part[1] in _FRAMES)[10::3] for parts in (header, new_header)
    )
    scans = coded[new_scans_at:]
    if old_ids != new_ids:
        scans = _with_channel_ids(scans, bytes.maketrans(new_ids, old_ids))
    # The original's segments stay as they are and in their order, but for its Huffman tables.
    old_tables, new_tables = (
        [p for p in parts if p[1] == _HUFFMAN] for parts in (header, new_header)
    )
    if b"".join(p[4:] for p in old_tables) != b"".join(p[4:] for p in new_tables):
        place = header.index(old_tables[0]) if old_tables else len(header)
        header[place:] = new_tables + [part for part in header[place:] if part[1] != _HUFFMAN]
    start, end = content[:2] + b"".join(header), _picture_end(content, scans_at)
    if end < len(content):
        start = _with_moved_pictures(start, len(start) + len(scans) - end)
    return b"".join((start, scans, content[end:]))


def _changed_planes(content: bytes, change: np.ndarray, settings: JpegSettings) -> Image.Image:
    height, width = change.shape[:2]
    planes = _planes(content, (width, height))
    if settings.subsampling == _BOTH_HALVED:
        # At half size the decoder leaves the colours as they are stored, and the encoder's mean
        # of four equal values gives each back.
        halves = _planes(content, (width // 2, height // 2))
        doubled = cv2.resize(halves, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        planes[..., 1:] = doubled[:height, :width, 1:]
    changed = cv2.add(planes, cv2.transform(change, _TO_YCBCR), dtype=cv2.CV_8U)
    return Image.frombytes("YCbCr", (width, height), changed.data)


def _planes(content: bytes, size: tuple[int, int]) -> np.ndarray:
    image = Image.open(io.BytesIO(content), formats=["JPEG"])
    image.draft("YCbCr", size)
    return np.array(image)


def _as_coded(stored: Image.Image, pixels: np.ndarray) -> Image.Image:
    if stored.mode == "L":
        return Image.fromarray(pixels[..., 0])
    if stored.mode == "RGB":
        # Pillow holds four bytes a pixel, and takes such a buffer without a copy.
        padded = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        return Image.frombuffer("RGBX", stored.size, padded, "raw", "RGBX", 0, 1)
    black = np.asarray(stored)[..., 3:]
    inks = (255 - pixels * np.float32(255) / np.maximum(255 - black, 1)).round().clip(0, 255)
    inks = inks.astype(np.uint8)
    if stored.info.get("adobe_transform") == _YCCK:
        # Pillow inverts every channel as it saves.
        inks = 255 - cv2.cvtColor(inks, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    return Image.frombytes("CMYK", stored.size, np.dstack([inks, black]).tobytes())


def _next_segment(content: bytes, position: int) -> tuple[int, int]:
    """Where the next segment starts and ends. The end marker, or the file's end, is the last."""
    found = _MARKER.search(content, position)
    if found is None or found[0][1] == _END:
        return (found.start(), found.end()) if found else (len(content), len(content))
    start = found.start()
    return start, start + 2 + int.from_bytes(content[start + 2 : start + 4], "big")


def _header(content: bytes) -> tuple[list[bytes], int]:
    """The segments before the first scan, and where that starts."""
    parts: list[bytes] = []
    start, end = _next_segment(content, 2)
    while start < len(content) and content[start + 1] != _SCAN:
        parts.append(content[start:end])
        start, end = _next_segment(content, end)
    return parts, start


def _picture_end(content: bytes, scans_at: int) -> int:
    """Phones put previews, gain maps and videos after it."""
    start, end = _next_segment(content, scans_at)
    while start < len(content) and content[start + 1] != _END:
        start, end = _next_segment(content, end)
    return end


def _with_channel_ids(scans: bytes, table: bytes) -> bytes:
    renamed = bytearray(scans)
    start, end = _next_segment(scans, 0)
    while scans[start + 1] != _END:
        if scans[start + 1] == _SCAN:
            renamed[start + 5 : end - 3 : 2] = scans[start + 5 : end - 3 : 2].translate(table)
        start, end = _next_segment(scans, end)
    return bytes(renamed)


def _with_moved_pictures(header: bytes, growth: int) -> bytes:
    """Correct a multi-picture index (CIPA DC-007) for the first picture's new length."""
    if not (found := _MULTI_PICTURE.search(header)):
        return header
    base, moved = found.end(), bytearray(header)
    order = "<" if header[base : base + 2] == b"II" else ">"
    directory = base + struct.unpack_from(f"{order}I", header, base + 4)[0]
    for number in range(struct.unpack_from(f"{order}H", header, directory)[0]):
        tag, _, length, at = struct.unpack_from(f"{order}HHII", header, directory + 2 + 12 * number)
        if tag == 0xB002:
            # The first entry's size, then the offset of each other.
            for field in (4, *range(16 + 8, length, 16)):
                (value,) = struct.unpack_from(f"{order}I", header, base + at + field)
                struct.pack_into(f"{order}I", moved, base + at + field, max(0, value + growth))
    return bytes(moved)
