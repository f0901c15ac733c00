"""A user's corrections to a model's input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ubias_mm.errors import UbiasError


@dataclass(frozen=True)
class Preprocessing:
    """How a model's input is prepared, where that differs from what the model states.

    Attributes:
        size: The input's side, or its height and width.
        mean: Subtracted from values in [0, 1]: one number, or one a channel.
        std: They are then divided by this.
        bgr: The model takes blue first.
    """

    size: Sequence[int] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    bgr: bool = False

    def __post_init__(self) -> None:
        if self.size is not None and (len(self.size) not in (1, 2) or min(self.size) < 1):
            raise UbiasError("--size takes one positive number, or a height and a width.")
        if any(
            values is not None and len(values) not in (1, 3) for values in (self.mean, self.std)
        ):
            raise UbiasError(
                "--mean and --std each take one number, or one for each of 3 channels."
            )
        if self.std is not None and min(self.std) <= 0:
            raise UbiasError("--std must be positive.")

    @property
    def shape(self) -> tuple[int, int] | None:
        return None if self.size is None else (self.size[0], self.size[-1])

    def ordered(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(image[..., ::-1]) if self.bgr else image
