"""The key's record of every image in its split, marked or not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash


def digest_pixels(image: np.ndarray) -> int:
    height, width = image.shape[:2]
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(image).data, seed=height << 32 | width)


def digest_file(content: bytes) -> int:
    return xxhash.xxh3_64_intdigest(content)


class _Lookup:
    def __init__(self, digests: np.ndarray) -> None:
        self.order = np.argsort(digests, kind="stable")
        self.digests = digests[self.order]

    def rows(self, digest: int) -> np.ndarray:
        value = np.uint64(digest)
        return self.order[
            self.digests.searchsorted(value) : self.digests.searchsorted(value, "right")
        ]


@dataclass(eq=False, repr=False)
class ImageIndex:
    """One row an image. Copies of one image have a row each, and are never marked.

    Attributes:
        pixel_digests: uint64. They find an image that has no path, and show that it is unaltered.
        file_digests: uint64. They find a file without decoding it, or when decoders differ.
        labels: The image's class; for segmentation, its largest marked class, or NONE.
        strengths: float32, what the residual is multiplied by. 0 for an unmarked image.
    """

    pixel_digests: np.ndarray
    file_digests: np.ndarray
    labels: np.ndarray
    strengths: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def num_marked(self) -> int:
        return int(np.count_nonzero(self.strengths))

    def rows_with_pixels(self, image: np.ndarray) -> np.ndarray:
        return self._by_pixels.rows(digest_pixels(image))

    def rows_with_file(self, digest: int) -> np.ndarray:
        return self._by_file.rows(digest)

    @cached_property
    def _by_pixels(self) -> _Lookup:
        return _Lookup(self.pixel_digests)

    @cached_property
    def _by_file(self) -> _Lookup:
        return _Lookup(self.file_digests)
