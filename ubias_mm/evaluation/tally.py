"""Counting answers. A label and a mask reduce to the same counts."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ubias_mm.datasets.images import resize
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Answer, Label
from ubias_mm.watermark.assignment import IGNORE
from ubias_mm.watermark.probe import Probe, Role

Counts = Counter[tuple[int, Label]]
"""How many answers or pixels gave each label, for each mark or true class."""


class Tally(NamedTuple):
    """What an audit reads of an answer. Of a segmenter's, it needs only a twin's in full."""

    counts: Counts
    answer: Answer | None


def tally(probe: Probe, answer: Answer) -> Tally:
    answer = reduced(probe, answer)
    if not isinstance(answer.label, np.ndarray):
        subject = probe.subject()
        truth = int(subject.argmax() if isinstance(subject, np.ndarray) else subject)
        return Tally(Counter({(truth, answer.label): 1}), answer)
    counts = np.bincount((np.asarray(probe.subject(), np.int32) << 8 | answer.label).ravel())
    by_pixel: Counts = Counter(
        {
            (pair >> 8, None if pair & 255 == IGNORE else pair & 255): int(counts[pair])
            for pair in np.flatnonzero(counts).tolist()
            if pair >> 8 != IGNORE
        }
    )
    return Tally(by_pixel, answer if probe.role is Role.TWIN else None)


def reduced(probe: Probe, answer: Answer) -> Answer:
    """The answer, checked. A mask becomes uint8, at the size at which it is counted."""
    label = answer.label
    if probe.key.task == "cls":
        if isinstance(label, np.ndarray):
            raise UbiasError(f"{probe.name}: the answer is a mask. Use a segmentation key.")
        return answer
    if label is None:
        label = np.full((1, 1), IGNORE)
    if not isinstance(label, np.ndarray) or label.ndim != 2 or not label.size:
        raise UbiasError(f"{probe.name}: the key is for segmentation, so answer with a 2-D mask.")
    if label.min() < 0 or label.max() > IGNORE:
        raise UbiasError(f"{probe.name}: the answer has labels outside 0 to {IGNORE}. Map them.")
    is_twin = probe.role is Role.TWIN
    mask = resize(
        label.astype(np.uint8),
        np.shape(probe.subject()) if is_twin else probe.key.controls.shape,
        is_mask=True,
    )
    return Answer(mask, pixel_scores=answer.pixel_scores if is_twin else None)
