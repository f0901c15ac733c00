"""A segmenter's scores, cut down as they arrive to what an audit reads: 12 KB for a square image.

Stored keys and answers depend on these results: a change needs a new version of the twins.
"""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from ubias_mm.datasets.images import encode_png, open_image, scaled_shape

SHORT_SIDE = 64
STEPS_A_NAT = 8
_LEAST_SHARE = 1e-12


@dataclass(frozen=True, eq=False)
class PixelScores:
    """(h, w, 3) uint8 `planes`: the best label, the runner-up, and the best one's lead.

    The lead is the difference of their logits, in steps of 1 / `STEPS_A_NAT`.
    """

    planes: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> PixelScores:
        """From (classes, H, W) logits, or shares on any scale. One plane is that of class 1."""
        values = sampled(scores).astype(np.float32)
        if len(values) == 1:
            is_share = values.min() >= 0 and values.max() <= 1
            values = np.concatenate([(1 - values) * is_share, values])
        totals = values.sum(axis=0)
        # Logits neither stay above 0 nor add up alike in every pixel.
        if values.min() >= 0 and (values.max() <= 1 or np.ptp(totals) < 0.1 * totals.min()):
            values = np.log(np.maximum(values, _LEAST_SHARE))
        order = np.argsort(-values, axis=0, kind="stable")[:2]
        best, second = np.nan_to_num(np.take_along_axis(values, order, 0), posinf=1e9, neginf=-1e9)
        lead = np.rint(STEPS_A_NAT * (best - second)).clip(0, 255)
        return cls(np.dstack([*order, lead]).astype(np.uint8))

    def as_text(self) -> str:
        return base64.b64encode(encode_png(self.planes)).decode()

    @classmethod
    def from_text(cls, text: str) -> PixelScores:
        """Raises a ValueError for any other text."""
        image = open_image(base64.b64decode(text, validate=True), "the saved scores")
        if image.mode != "RGB":
            raise ValueError("its saved scores are damaged")
        return cls(np.asarray(image))


def sampled(scores: Any) -> Any:
    """Evenly spaced pixels of a (classes, H, W) array or tensor. It is the same the second time."""
    sides = scores.shape[1:]
    shape = scaled_shape(sides, min(*sides, SHORT_SIDE))
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(shape, sides, strict=True)
    )
    return scores[:, rows[:, None], columns]
