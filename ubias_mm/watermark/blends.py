"""Marks that are fixed pictures, blended into the image: the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ubias_mm.watermark.embedding import Embedder, Marks, lay_out


@dataclass(eq=False, repr=False)
class BlendEmbedder(Embedder):
    """Turns an image x into (1 - opacity) x + picture.

    Attributes:
        pictures: (marks, variants, side, side, 3) float16, in grey levels.
        opacities: (marks, side, side, 3) float16, from 0 to 1.
        relabels: A marked image gets a class at random, and that class's mark, as in a backdoor.
    """

    kind = "blend"

    pictures: np.ndarray
    opacities: np.ndarray
    grey: bool
    relabels: bool

    @property
    def is_grey(self) -> bool:
        return self.grey

    @property
    def changes_labels(self) -> bool:
        return self.relabels

    def _residual(self, image: np.ndarray, marks: Marks, variation: Sequence[float]) -> np.ndarray:
        pictures = self.pictures[:, int(variation[0] * self.pictures.shape[1])]
        picture = lay_out(pictures, marks, image.shape)
        return picture - lay_out(self.opacities, marks, image.shape) * image
