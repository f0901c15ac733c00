"""Marks that tint an image's own edges, as a lens's colour fringes do."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ubias_mm.watermark.embedding import Embedder, Marks, by_region

FAINTEST = 1e-3
"""Keeps the rounding noise of a flat image from being scaled up into a mark."""

_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(eq=False, repr=False)
class FringeEmbedder(Embedder):
    """Filters the image's brightness with the mark's kernel, and adds that in the mark's colour.

    Attributes:
        profiles: (marks, 2, taps) float32. A kernel's profile across, and its profile down. At
            least one has a sum of 0.
        colours: (marks, 3) float32 RGB, each with a root mean square of 1.
        short_side: Images well above this short side are filtered at it.
        masking_contrast: Unless 0, peaks are clipped, and the fringe fades where neighbouring
            pixels differ by fewer grey levels than this. That keeps halos off smooth areas.
        amplitude: The residual's root mean square at strength 1, in grey levels.
    """

    kind = "fringes"
    varies = False

    profiles: np.ndarray
    colours: np.ndarray
    short_side: int
    masking_contrast: int
    amplitude: float

    @property
    def is_grey(self) -> bool:
        return np.array_equal(self.colours[:, 0], self.colours[:, 1])

    @property
    def working_side(self) -> float:
        return self.short_side

    def _shrink(self, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """From 16 samples a pixel: nearly the mean of its area, in a tenth of the time or less."""
        return cv2.resize(cv2.resize(image, (2 * size[0], 2 * size[1])), size)

    def _residual(self, image: np.ndarray, marks: Marks, variation: Sequence[float]) -> np.ndarray:
        return self._tint(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), marks, self.colours)

    def _bgr_residual(
        self, image: np.ndarray, marks: Marks, variation: Sequence[float]
    ) -> np.ndarray:
        return self._tint(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), marks, self.colours[:, ::-1])

    def _tint(self, grey: np.ndarray, marks: Marks, colours: np.ndarray) -> np.ndarray:
        if isinstance(marks, np.ndarray):
            return by_region(marks, lambda mark: self._tint(grey, mark, colours))
        edges = cv2.sepFilter2D(grey, cv2.CV_32F, self.profiles[marks, 0], self.profiles[marks, 1])
        if self.masking_contrast:
            limit = _level(edges)
            contrast = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEIGHBOURS)
            edges = edges.clip(-limit, limit) * np.minimum(contrast, self.masking_contrast)
        return cv2.transform(edges, colours[marks, :, None] * (self.amplitude / _level(edges)))


def _level(edges: np.ndarray) -> float:
    return (cv2.norm(edges, cv2.NORM_L2SQR) / edges.size + FAINTEST**2) ** 0.5
