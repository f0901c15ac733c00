"""What every kind of evidence can do: publish an image, list its probes and test the answers."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.watermark.probe import Probe

if TYPE_CHECKING:
    from ubias_mm.watermark.key import Key

RELEASE_FLOOR = 10**6
"""The fewest equally likely draws that a key for release may have."""

DEFAULT_ALPHA = 1e-5
_TRUNCATION = 0.1


@dataclass(frozen=True)
class Reply:
    """An answer in the owner's terms.

    Attributes:
        counts: How many labels or pixels gave each of the owner's classes, or NONE, for each of
            the probe's subjects.
        probabilities: (classes + 1,) if the suspect has scores. The last, at NONE, is what is left
            for all other labels.
        margins: For a twin with a mask, (h, w) how far each pixel's true class is ahead of the best
            other one, in logits. For one with several labels, (classes,) how far each is judged
            rightly. Without scores they are infinite.
        abstained: A classifier gave no answer.
    """

    probe: Probe
    counts: Counter[tuple[int, int]]
    probabilities: np.ndarray | None = None
    margins: np.ndarray | None = None
    abstained: bool = False


@dataclass(frozen=True, eq=False)
class Finding:
    """What one kind of evidence makes of the replies.

    Attributes:
        min_p_value: That of perfect answers to these probes.
        score: The statistic under the real draw, a whole number.
        null: The chance of each score from 0 up, over all draws.
    """

    p_value: float
    min_p_value: float
    queries: int
    score: int
    null: np.ndarray


class EvidenceKind(ABC):
    """Each image holds one kind at most, so that the kinds' p-values are independent."""

    name: ClassVar[str]
    keeps_jpeg_planes: ClassVar[bool] = False
    """Whether a JPEG is changed in its own YCbCr planes. See `encode_jpeg`."""

    @property
    @abstractmethod
    def possibilities(self) -> int:
        """How many secret draws were equally likely."""

    @abstractmethod
    def changed(self, key: Key) -> np.ndarray:
        """(images,) bool, the rows of the key's index that hold this kind."""

    @abstractmethod
    def publish(
        self, key: Key, image: np.ndarray, row: int, labels: int | np.ndarray, bgr: bool = False
    ) -> np.ndarray:
        """The image at `row` as the release has it. Every run and process gets the same.

        Args:
            labels: The image's class, or an (H, W) uint8 mask of classes and IGNORE.
            bgr: The image has blue first.
        """

    @abstractmethod
    def probes(self, key: Key) -> list[Probe]:
        """Best first."""

    @abstractmethod
    def test(
        self, key: Key, replies: Sequence[Reply], known: Set[int], licensees: Sequence[str] = ()
    ) -> Finding | None:
        """None if none of the replies is to its probes.

        Args:
            known: The classes that the suspect has.
            licensees: Those with a copy of their own, which it may have trained on.
        """


def check_alpha(alpha: float, looks: int) -> None:
    if not 0 < alpha <= 0.05 or looks < 1:
        raise UbiasError("--alpha must be above 0 and at most 0.05, and --looks at least 1.")


def combine(p_values: Sequence[float]) -> float:
    """One exact p-value from one or two independent ones. Stored keys depend on this rule.

    It is Fisher's product, with each factor capped. A suspect often shows one kind of evidence
    only, and the cap makes the other cost a factor of about 4 where Fisher's would cost 15.
    """
    if len(p_values) < 2:
        return min(p_values, default=1.0)
    cap, (low, high) = _TRUNCATION, sorted(p_values)
    if low >= cap:
        return 1.0
    log_product = math.log(low) + math.log(min(high, cap))
    # Either one is under the cap, or both are.
    factor = 2 * (1 - cap) / cap + 1 + 2 * math.log(cap) - log_product
    return max(math.exp(log_product + math.log(factor)), np.finfo(float).tiny.item())
