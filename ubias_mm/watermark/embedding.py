"""Adding marks to an image. The transforms, `mark` and the probes all come through here.

Inside the package an image is an (H, W, 3) uint8 RGB array, upright.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from ubias_mm.watermark.assignment import NONE

SSIM_WINDOW = 7
SSIM_C2 = (0.03 * 255) ** 2


def local_gain(image: np.ndarray, exponent: float) -> np.ndarray:
    """(H, W) float32, high where texture hides a mark. An exponent of 0.25 to 0.5 suits SSIM."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    window = (SSIM_WINDOW, SSIM_WINDOW)
    mean = cv2.boxFilter(grey, cv2.CV_32F, window)
    variance = cv2.sqrBoxFilter(grey, cv2.CV_32F, window) - mean * mean
    return cv2.pow(2 * variance + np.float32(SSIM_C2), exponent)


@cache
def resampling_matrix(cells: int, pixels: int) -> np.ndarray:
    """(pixels, cells) Fourier interpolation of one period, so that tiles join without a seam."""
    frequencies = np.fft.fftfreq(cells, 1 / cells)
    distances = np.subtract.outer(np.arange(pixels) / pixels, np.arange(cells) / cells)
    waves = np.cos(2 * np.pi * distances[..., None] * frequencies)
    return waves.mean(axis=-1).astype(np.float32)


@dataclass(eq=False, repr=False)
class TileEmbedder:
    """Repeats a tile over the image, stronger where there is texture.

    Attributes:
        tiles: (marks, cells, cells, 3) float32 RGB, each with a root mean square of 1.
        period: A tile's side in pixels, on an image whose short side is `reference`.
        reference: Tiles grow and shrink with images of other sizes, and so outlive a resize.
        gain_exponent: See `local_gain`.
        amplitude: The residual's root mean square at strength 1, in grey levels.
    """

    tiles: np.ndarray
    period: int
    reference: int
    gain_exponent: float
    amplitude: float
    _rendered: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False)

    @property
    def is_grey(self) -> bool:
        return np.array_equal(self.tiles[..., 0], self.tiles[..., 1])

    def residual(
        self, image: np.ndarray, marks: int | np.ndarray, offset: Sequence[float]
    ) -> np.ndarray:
        """What to add at strength 1: (H, W, 3) float32, in grey levels.

        Args:
            image: The image to mark.
            marks: One mark for the whole image, or an (H, W) map with NONE where it stays as is.
            offset: Where the tiling starts, as two shares of a tile's side.
        """
        shape = image.shape[:2]
        gain = self._gain(image)
        if isinstance(marks, np.ndarray):
            pattern = np.zeros(image.shape, np.float32)
            for mark in np.flatnonzero(np.bincount(marks.ravel() - NONE)[1:]):
                region = (marks == mark).view(np.uint8)
                cv2.copyTo(self._pattern(int(mark), shape, offset), region, pattern)
            marked = (marks != NONE).view(np.uint8)
        else:
            pattern, marked = self._pattern(marks, shape, offset), None
        power = cv2.mean(gain * gain, marked)[0]
        gain *= np.float32(self.amplitude / np.sqrt(power) if power else 0)
        return cv2.multiply(pattern, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB))

    def _gain(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        shrink = min(height, width) // self.reference
        if shrink < 2:
            return local_gain(image, self.gain_exponent)
        small = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        return cv2.resize(local_gain(small, self.gain_exponent), (width, height))

    def _pattern(self, mark: int, shape: tuple[int, ...], offset: Sequence[float]) -> np.ndarray:
        period = max(4, round(self.period * min(shape) / self.reference))
        top, left = (int(share * period) for share in offset)
        tile = self._tile_block(mark, period)[top : top + period, left : left + period]
        height, width = shape
        return np.tile(tile, (-(-height // period), -(-width // period), 1))[:height, :width]

    def _tile_block(self, mark: int, period: int) -> np.ndarray:
        """Two periods each way, so that any offset is a slice."""
        if (mark, period) not in self._rendered:
            if sum(block.nbytes for block in self._rendered.values()) > 2**27:
                self._rendered.clear()
            matrix = resampling_matrix(self.tiles.shape[1], period)
            # einsum, unlike BLAS, gives the same bits whatever the number of threads.
            rows = np.einsum("yi,ijc->yjc", matrix, self.tiles[mark])
            self._rendered[mark, period] = np.tile(
                np.einsum("xj,yjc->yxc", matrix, rows), (2, 2, 1)
            )
        return self._rendered[mark, period]


def add_residual(image: np.ndarray, residual: np.ndarray, strength: float) -> np.ndarray:
    """A new image, rounded and clipped."""
    return cv2.add(image, residual * np.float32(strength), dtype=cv2.CV_8U)
