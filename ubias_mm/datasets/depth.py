"""Files of 16 bits a sample: which eight of those bits are the image."""

import re
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ubias_mm.datasets import png

HIGH_BYTE = 8
_GAP = rb"(?:\s|#[^\r\n]*)+"
_NETPBM_HEADER = re.compile(rb"P[2356]" + (_GAP + rb"(\d+)") * 3 + rb"\s")


def deep_samples(stored: Image.Image, content: bytes) -> np.ndarray | None:
    """(H, W) or (H, W, 3) uint16 RGB, or None unless the file has 16-bit samples that are kept."""
    if stored.mode.startswith("I;16") or (stored.format, stored.mode) == ("PPM", "I"):
        return np.asarray(stored).astype(np.uint16, copy=False)
    if stored.format == "PNG" and png.bit_depth(content) == 16:  # Pillow drops their low bytes.
        samples: Any = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        return None if samples is None else samples[..., 2::-1]
    return None


def shift_of(samples: np.ndarray) -> int:
    """How many low bits lie under the image, if the data has 8, 10, 12, 14 or 16 bits."""
    bits = int(samples.max()).bit_length()
    return max(0, bits + bits % 2 - 8)


def with_image_bits(samples: np.ndarray, pixels: np.ndarray, shift: int) -> np.ndarray:
    return pixels.astype(np.uint16) << shift | samples & ((1 << shift) - 1)


def netpbm_peak(content: bytes) -> int:
    """The value that stands for white in a PGM or PPM file, or 0 if its header is unusual."""
    return int(found[3]) if (found := _NETPBM_HEADER.match(content)) else 0


def encode_pgm_like(content: bytes, samples: np.ndarray) -> bytes:
    """With the file's own header. Pillow stretches samples to 16 bits, so this undoes that."""
    header = _NETPBM_HEADER.match(content)
    assert header
    values = np.rint(samples * (int(header[3]) / 65535)).astype(">u2")
    if content.startswith(b"P2"):
        return header[0] + "".join(" ".join(map(str, row)) + "\n" for row in values).encode()
    return header[0] + values.tobytes() + content[header.end() + values.nbytes :]
