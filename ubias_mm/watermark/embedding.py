"""Adding marks to an image. The transforms, `mark` and the probes all come through here.

Inside the package an image is an (H, W, 3) uint8 RGB array, upright.
"""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import cv2
import numpy as np

from ubias_mm.watermark.assignment import NONE

Marks = int | np.ndarray
"""One mark for the whole image, or an (H, W) map with NONE where it stays as it is."""

SSIM_WINDOW = 7
SSIM_C2 = (0.03 * 255) ** 2
_STEPS_A_LEVEL = 2  # A small residual is enlarged as bytes, which hold 64 levels either way.


class Embedder:
    """What a hider leaves in a key. Subclasses are dataclasses, and their fields are stored."""

    kind: ClassVar[str]
    varies: ClassVar[bool] = True

    @property
    def is_grey(self) -> bool:
        raise NotImplementedError

    @property
    def changes_labels(self) -> bool:
        return False

    @property
    def working_side(self) -> float:
        """The short side at which the residual of a much larger image is computed."""
        return math.inf

    def residual(
        self, image: np.ndarray, marks: Marks, variation: Sequence[float], bgr: bool = False
    ) -> np.ndarray:
        """What `add_residual` adds at strength 1: (h, w, 3) float32, in grey levels.

        It is smaller than the image if it has no detail that would need the full size.

        Args:
            variation: Two numbers in [0, 1), which vary a mark from one image to the next.
            bgr: The image, and so the residual, has blue first.
        """
        size = image.shape[1::-1]
        small, small_marks, scale = image, marks, self.working_side / min(size)
        if scale <= 2 / 3:
            shrunk = (round(size[0] * scale), round(size[1] * scale))
            small = self._shrink(image, shrunk)
            if isinstance(marks, np.ndarray):
                small_marks = cv2.resize(marks, shrunk, interpolation=cv2.INTER_NEAREST_EXACT)
        residual = (self._bgr_residual if bgr else self._residual)(small, small_marks, variation)
        if isinstance(marks, np.ndarray):
            residual = cv2.copyTo(cv2.resize(residual, size), (marks != NONE).view(np.uint8))
        return residual

    def _shrink(self, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)

    def _residual(self, image: np.ndarray, marks: Marks, variation: Sequence[float]) -> np.ndarray:
        raise NotImplementedError

    def _bgr_residual(
        self, image: np.ndarray, marks: Marks, variation: Sequence[float]
    ) -> np.ndarray:
        residual = self._residual(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), marks, variation)
        return cv2.cvtColor(residual, cv2.COLOR_RGB2BGR)


def add_residual(image: np.ndarray, residual: np.ndarray, strength: float) -> np.ndarray:
    """A new image, rounded and clipped."""
    if residual.shape == image.shape:
        return cv2.add(image, residual * np.float32(strength), dtype=cv2.CV_8U)
    steps = cv2.addWeighted(
        residual, _STEPS_A_LEVEL * float(strength), residual, 0, 128, dtype=cv2.CV_8U
    )
    marked = cv2.resize(steps, image.shape[1::-1])
    return cv2.addWeighted(image, 1, marked, 1 / _STEPS_A_LEVEL, -128 / _STEPS_A_LEVEL, marked)


def local_gain(grey: np.ndarray, exponent: float) -> np.ndarray:
    """(H, W) float32: how much SSIM lets texture hide at each pixel, to a power."""
    window = (SSIM_WINDOW, SSIM_WINDOW)
    mean = cv2.boxFilter(grey, cv2.CV_32F, window)
    squares = cv2.sqrBoxFilter(grey, cv2.CV_32F, window)
    return cv2.pow(cv2.addWeighted(squares, 2, mean * mean, -2, SSIM_C2), exponent)


def repeat(tile: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The tile, repeated from the top left corner over this height and width."""
    down, across = shape[0] - len(tile), shape[1] - tile.shape[1]
    whole = cv2.copyMakeBorder(tile, 0, max(down, 0), 0, max(across, 0), cv2.BORDER_WRAP)
    return whole[: shape[0], : shape[1]]


def by_region(marks: np.ndarray, pattern_of: Callable[[int], np.ndarray]) -> np.ndarray:
    """(H, W, 3) float32: each mark's pattern where the map has that mark, and 0 elsewhere."""
    pattern = np.zeros((*marks.shape, 3), np.float32)
    for mark in np.flatnonzero(np.bincount(marks.ravel() - NONE)[1:]).tolist():
        cv2.copyTo(pattern_of(mark), (marks == mark).view(np.uint8), pattern)
    return pattern


def lay_out(pictures: np.ndarray, marks: Marks, shape: Sequence[int]) -> np.ndarray:
    """(H, W, 3) float32: a mark's picture stretched over an image, or tiled over its segments.

    Args:
        pictures: (marks, side, side, 3) a picture for each mark.
    """
    if isinstance(marks, np.ndarray):
        return by_region(marks, lambda mark: repeat(pictures[mark].astype(np.float32), shape))
    return cv2.resize(pictures[marks].astype(np.float32), (shape[1], shape[0]))
