"""Marks that are a tile, repeated over the image and stronger where there is texture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import cv2
import numpy as np

from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.embedding import Embedder, Marks, by_region, local_gain, repeat


@cache
def resampling_matrix(cells: int, pixels: int) -> np.ndarray:
    """(pixels, cells) Fourier interpolation of one period, so that tiles join without a seam."""
    frequencies = np.fft.fftfreq(cells, 1 / cells)
    distances = np.subtract.outer(np.arange(pixels) / pixels, np.arange(cells) / cells)
    waves = np.cos(2 * np.pi * distances[..., None] * frequencies)
    return waves.mean(axis=-1).astype(np.float32)


@dataclass(eq=False, repr=False)
class TileEmbedder(Embedder):
    """An image's variation says where its tiling starts, as shares of a tile's side.

    Attributes:
        tiles: (marks, cells, cells, 3) float32 RGB, each with a root mean square of 1.
        period: A tile's side in pixels, on an image whose short side is `short_side`.
        short_side: Tiles grow and shrink with images of other sizes, and so outlive a resize.
        gain_exponent: See `local_gain`.
        amplitude: The residual's root mean square at strength 1, in grey levels.
        aligned: As in the paper, tiles keep their size and start at every image's corner.
    """

    kind = "tiles"

    tiles: np.ndarray
    period: int
    short_side: int
    gain_exponent: float
    amplitude: float
    aligned: bool | None = None
    _rendered: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def is_grey(self) -> bool:
        return np.array_equal(self.tiles[..., 0], self.tiles[..., 1])

    @property
    def working_side(self) -> float:
        """`short_side`, or more if a cell would have under two pixels."""
        if self.aligned:
            return math.inf
        return self.short_side * max(1, 2 * self.tiles.shape[1] / self.period)

    def _shrink(self, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Only the gain is taken from it, and grain should count."""
        return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)

    def _residual(self, image: np.ndarray, marks: Marks, variation: Sequence[float]) -> np.ndarray:
        shape = image.shape[:2]
        if isinstance(marks, np.ndarray):
            pattern = by_region(marks, lambda mark: self._pattern(mark, shape, variation))
            marked = (marks != NONE).view(np.uint8)
        else:
            pattern, marked = self._pattern(marks, shape, variation), None
        gain = local_gain(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), self.gain_exponent)
        power = cv2.norm(gain, cv2.NORM_L2SQR, marked) / max(
            1, gain.size if marked is None else cv2.countNonZero(marked)
        )
        scale = self.amplitude / power**0.5 if power else 0
        return cv2.multiply(pattern, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), scale=scale)

    def _pattern(self, mark: int, shape: tuple[int, ...], offset: Sequence[float]) -> np.ndarray:
        if self.aligned:
            return repeat(self._tile_block(mark, self.period), shape)
        period = max(4, round(self.period * min(shape) / self.short_side))
        top, left = int(offset[0] * period), int(offset[1] * period)
        tile = self._tile_block(mark, period)[top : top + period, left : left + period]
        return repeat(tile, shape)

    def _tile_block(self, mark: int, period: int) -> np.ndarray:
        """Two periods each way, so that any offset is a slice."""
        if (mark, period) not in self._rendered:
            matrix = resampling_matrix(self.tiles.shape[1], period)
            # einsum, unlike BLAS, gives the same bits whatever the number of threads.
            rows = np.einsum("yi,ijc->yjc", matrix, self.tiles[mark])
            self._rendered[mark, period] = np.tile(
                np.einsum("xj,yjc->yxc", matrix, rows), (2, 2, 1)
            )
        return self._rendered[mark, period]
