"""Marks from the paper's U-Net. Only marking imports torch, so that a key opens quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ubias_mm.watermark.embedding import Embedder, Marks, lay_out

if TYPE_CHECKING:
    from ubias_mm.watermark.unet import UNet


@dataclass(eq=False, repr=False)
class NetworkEmbedder(Embedder):
    """Hides an auxiliary picture of the mark's class in the image.

    Attributes:
        pictures: (marks, variants, side, side, 3) uint8.
        weights: See `UNet.folded_weights`.
        mean_colour: The dataset's, from 0 to 1.
        skip: See `hide`.
    """

    kind = "network"

    pictures: np.ndarray
    weights: np.ndarray
    widths: list[int]
    mean_colour: list[float]
    skip: bool
    grey: bool

    @property
    def is_grey(self) -> bool:
        return self.grey

    @cached_property
    def network(self) -> UNet:
        from ubias_mm.watermark.unet import folded_network

        return folded_network(self.widths, self.weights)

    def picture(self, marks: Marks, shape: Sequence[int], chance: float) -> np.ndarray:
        return lay_out(self.pictures[:, int(chance * self.pictures.shape[1])], marks, shape)

    def residuals(self, images: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        """For (N, H, W, 3) images and pictures."""
        from ubias_mm.watermark.unet import hide_in_strips

        mean = np.array(self.mean_colour, np.float32)
        residuals = hide_in_strips(self.network, images, pictures, mean, self.skip)
        return residuals.mean(-1, keepdims=True).repeat(3, -1) if self.grey else residuals

    def _residual(self, image: np.ndarray, marks: Marks, variation: Sequence[float]) -> np.ndarray:
        return self.residuals(image[None], self.picture(marks, image.shape, variation[0])[None])[0]
