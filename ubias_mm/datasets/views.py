"""The small copy of an original that a key keeps, to make its twins' probes on."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from ubias_mm.datasets.images import ImageFile, encode_png, resize, scaled_shape
from ubias_mm.watermark.twin_pairs import decode_view

_SHORT_SIDE = 224
MOST_BYTES = 24_000
_QUALITIES = (95, 90, 80, 65, 50, 30, 10)


def view_of(file: ImageFile) -> bytes:
    """The most faithful copy that is small enough."""
    return next(content for content in _copies(file) if len(content) <= MOST_BYTES)


def _copies(file: ImageFile) -> Iterator[bytes]:
    shape = file.pixels.shape
    pixels = resize(file.pixels, scaled_shape(shape, min(*shape[:2], _SHORT_SIDE), longest=2))
    is_small_jpeg = pixels.shape == shape and file.stored.format == "JPEG"
    if is_small_jpeg and np.array_equal(decode_view(file.content), pixels):
        yield file.content
    yield encode_png(pixels)
    for quality in _QUALITIES:
        Image.fromarray(pixels).save(
            content := io.BytesIO(), "JPEG", quality=quality, optimize=True
        )
        yield content.getvalue()
    yield encode_png(resize(pixels, (64, 64)))
