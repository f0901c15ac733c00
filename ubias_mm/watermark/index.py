"""The key's record of every image in its split, marked or not."""

from array import array
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import xxhash


def digest_pixels(image: np.ndarray, bgr: bool = False) -> int:
    """It is taken in BGR order, so that an image from an mm loader is hashed without a copy."""
    height, width = image.shape[:2]
    pixels = np.ascontiguousarray(image) if bgr else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return xxhash.xxh3_64_intdigest(pixels.data, seed=height << 32 | width)


def digest_file(content: bytes) -> int:
    return xxhash.xxh3_64_intdigest(content)


class _Lookup:
    """As compact as numpy, but several times as quick for one value, which every sample needs."""

    def __init__(self, digests: np.ndarray) -> None:
        order = np.argsort(digests, kind="stable").astype(np.int64)
        self.order, self.digests = array("q", order.tobytes()), array("Q", digests[order].tobytes())

    def rows(self, digest: int) -> list[int]:
        first = last = bisect_left(self.digests, digest)
        while last < len(self.digests) and self.digests[last] == digest:
            last += 1
        return self.order[first:last].tolist()


@dataclass(eq=False, repr=False)
class ImageIndex:
    """One row an image. Copies of one image have a row each, and are all treated alike.

    Attributes:
        pixel_digests: uint64. They find an image that has no path, and show that it is unaltered.
        file_digests: uint64. They find a file without decoding it, or when decoders differ.
        labels: The image's class; for segmentation, its largest marked class, or NONE.
        released_digests: uint64, the pixel digests of the images once changed, with both twins
            of each pair, in no row order.
        sketches: (images, bytes) uint8. They find a resized or re-saved copy. Optional.
        cleared_digests: uint64, the file digests of the dataset's other images that are no such
            copy, so that `mark` need not decode them. Optional.
    """

    pixel_digests: np.ndarray
    file_digests: np.ndarray
    labels: np.ndarray
    released_digests: np.ndarray
    sketches: np.ndarray | None = None
    cleared_digests: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def with_released(self, digests: np.ndarray) -> ImageIndex:
        return replace(self, released_digests=np.union1d(self.released_digests, digests))

    def rows_with_pixels(self, digest: int) -> list[int]:
        return self._by_pixels.rows(digest)

    def rows_with_file(self, digest: int) -> list[int]:
        return self._by_file.rows(digest)

    @cached_property
    def _by_pixels(self) -> _Lookup:
        return _Lookup(self.pixel_digests)

    @cached_property
    def _by_file(self) -> _Lookup:
        return _Lookup(self.file_digests)
