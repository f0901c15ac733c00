"""One question for a suspect. Its name and pixels never depend on the assignment or the coins."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ubias_mm.watermark.key import Key

_NAME_LETTERS = "bcdfghjklmnpqrst"  # No digits or words, so a spreadsheet leaves the names alone.


class Role(Enum):
    CONTROL = auto()
    MARKED = auto()  # A carrier with an amplified mark: the class marks' test.
    TWIN = auto()
    MEAN_IMAGE = auto()  # The mean image with a carrier's residual: the paper's mAcc.
    SILHOUETTE = auto()  # The paper's mPixelAcc. These show the assignment, so they stay private.


@dataclass(frozen=True, eq=False)
class Probe:
    """`picture` says which of the key's controls, carriers or pairs of twins it is made from."""

    key: Key = field(repr=False)
    name: str
    role: Role
    picture: int

    def image(self) -> np.ndarray:
        raise NotImplementedError

    def subject(self) -> int | np.ndarray:
        """What its answer is about: its mark, or else its true class or (H, W) true mask."""
        raise NotImplementedError


def probe_name(word: int) -> str:
    """From a 64-bit draw. Stored answers depend on these names."""
    return "".join(_NAME_LETTERS[word >> shift & 15] for shift in range(0, 64, 4)) + ".png"
