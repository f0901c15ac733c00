"""What every hider has."""

import cv2
import numpy as np
from torch import nn

from ubias_mm.errors import UbiasError
from ubias_mm.watermark.embedding import Embedder

GREY = np.array([0.58, 0.58, 0.58])
GREEN_MAGENTA = np.array([0.41, -0.82, 0.41])
RED_BLUE = np.array([0.71, 0, -0.71])

KEPT_PICTURES = 100
"""How many auxiliary pictures of each class go into a key, at most."""

_KEPT_BYTES = 2**25


class Hider(nn.Module):
    """One that is trained also has `forward(images, marks, pictures)`, which gives the residual.

    `DWNRunner` fills in these arguments from the data.

    Args:
        num_marks: The size of the pool.
        amplitude: The root mean square that the budget allows a residual, in grey levels.
        short_side: The short side of the images that training crops are cut from.
        grey: The images have no colour, so the marks must have none.
        mean_colour: The dataset's, from 0 to 1.
    """

    needs_auxiliary = False

    def __init__(
        self,
        num_marks: int,
        amplitude: float,
        short_side: int,
        grey: bool = False,
        mean_colour: tuple[float, ...] = (0.5, 0.5, 0.5),
    ) -> None:
        super().__init__()
        self.num_marks, self.amplitude, self.short_side = num_marks, amplitude, short_side
        self.grey, self.mean_colour = grey, list(mean_colour)

    def start_from(self, secret: bytes, auxiliary: np.ndarray | None = None) -> None:
        """Take what must stay out of configs: the secret, and `load_auxiliary`'s pictures."""
        raise NotImplementedError

    def export(self) -> Embedder:
        raise NotImplementedError


def mean_picture(pictures: np.ndarray, side: int) -> np.ndarray:
    """(side, side) the mean brightness of an auxiliary class, with mean 0 and deviation 1."""
    mean = cv2.resize(pictures.mean((0, 3)), (side, side), interpolation=cv2.INTER_AREA)
    if mean.std() == 0:
        raise UbiasError("An auxiliary class has only blank pictures. Remove it.")
    return (mean - mean.mean()) / mean.std()


def pictures_to_keep(auxiliary: np.ndarray | None) -> np.ndarray:
    assert auxiliary is not None
    return auxiliary[:, : max(1, min(KEPT_PICTURES, _KEPT_BYTES // auxiliary[:, 0].nbytes))]


def pictures_to_train_on(auxiliary: np.ndarray) -> np.ndarray:
    """Others than the key's, if there are enough, so that probes hold pictures new to the DWN."""
    kept = pictures_to_keep(auxiliary).shape[1]
    return auxiliary[:, kept:] if auxiliary.shape[1] >= 2 * kept else auxiliary
