"""Marks that tint an image's own edges, as a lens's colour fringes do."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.embedding import Embedder, Marks, by_region, local_gain

FAINTEST = 1e-3
"""Keeps the rounding noise of a flat image from being scaled up into a mark."""


@dataclass(eq=False, repr=False)
class FringeEmbedder(Embedder):
    """Filters the image's brightness with the mark's kernel, and adds that in the mark's colour.

    Attributes:
        kernels: (marks, side, side) float32, each with a sum of 0.
        colours: (marks, 3) float32 RGB, each with a root mean square of 1.
        reference: Images well above this short side are filtered at it.
        gain_exponent: See `local_gain`. A negative one evens out strong and faint edges.
        amplitude: The residual's root mean square at strength 1, in grey levels.
    """

    kind = "fringes"

    kernels: np.ndarray
    colours: np.ndarray
    reference: int
    gain_exponent: float
    amplitude: float

    @property
    def is_grey(self) -> bool:
        return False

    @property
    def working_side(self) -> float:
        return self.reference

    def _residual(self, image: np.ndarray, marks: Marks, chances: Sequence[float]) -> np.ndarray:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        gain = local_gain(grey, self.gain_exponent)

        def fringe(mark: int) -> np.ndarray:
            edges = cv2.filter2D(grey, cv2.CV_32F, self.kernels[mark]) * gain
            return cv2.transform(edges, self.colours[mark, :, None])

        if isinstance(marks, np.ndarray):
            residual, area = by_region(marks, fringe), int((marks != NONE).sum())
        else:
            residual, area = fringe(marks), grey.size
        power = cv2.norm(residual, cv2.NORM_L2SQR) / (3 * max(area, 1))
        residual *= self.amplitude / (power + FAINTEST**2) ** 0.5
        return residual
