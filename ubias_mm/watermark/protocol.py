"""What a suspect will be asked about the class marks, fixed before any answer is seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ubias_mm.watermark.embedding import Embedder, add_residual

PROTOCOL_VERSION = 3


@dataclass(frozen=True, eq=False, repr=False)
class Protocol:
    """The material for the probes. None of it depends on the assignment.

    Attributes:
        carriers: (N, H, W, 3) images, perhaps faded and turned. Each is shown with every mark.
        amplifications: The residual's strengths, which the carriers take in turn.
        mean_image: (H, W, 3) the paper's carrier.
        mean_image_rounds: How often every mark is shown on it. These probes are not in the test.
        opposite_weight: See `score_table`.
        handicaps: (marks, groups) see `score_table`. Version 1 has none.
        version: Fixes the probes' layout and names, the statistic and the null distribution.
    """

    carriers: np.ndarray
    amplifications: list[float]
    mean_image: np.ndarray
    mean_image_rounds: int
    opposite_weight: float = 0
    handicaps: np.ndarray | None = None
    version: int = PROTOCOL_VERSION

    @property
    def reads_scores(self) -> bool:
        """Earlier versions count only a suspect's labels."""
        return self.version >= 3

    def marked_carrier(
        self, embedder: Embedder, number: int, mark: int, variation: Sequence[float]
    ) -> np.ndarray:
        carrier = self.carriers[number]
        amplification = self.amplifications[number % len(self.amplifications)]
        return add_residual(carrier, embedder.residual(carrier, mark, variation), amplification)
