"""Counting answers. A label and a mask reduce to the same counts."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ubias_mm.datasets.images import resize
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Answer, Label
from ubias_mm.watermark.assignment import IGNORE
from ubias_mm.watermark.probe import Probe

Counts = Counter[tuple[int, Label]]
"""How many answers or pixels gave each label, for each mark or true class."""


class Tally(NamedTuple):
    """What is kept of an answer. `answer` is a classifier's own, and None for a mask."""

    counts: Counts
    answer: Answer | None


def tally(probe: Probe, answer: Answer) -> Tally:
    return Tally(_count(probe, answer), answer if probe.key.task == "cls" else None)


def _count(probe: Probe, answer: Answer) -> Counts:
    subject, label = probe.subject(), answer.label
    if probe.key.task == "cls":
        if isinstance(label, np.ndarray):
            raise UbiasError(f"{probe.name}: the answer is a mask. Use a segmentation key.")
        return Counter({(int(subject), label): 1})
    if label is None:
        label = np.full((1, 1), IGNORE)
    if not isinstance(label, np.ndarray) or label.ndim != 2 or not label.size:
        raise UbiasError(f"{probe.name}: the key is for segmentation, so answer with a 2-D mask.")
    if label.min() < 0 or label.max() > IGNORE:
        raise UbiasError(f"{probe.name}: the answer has labels outside 0 to {IGNORE}. Map them.")
    labels = resize(label.astype(np.uint8), probe.key.controls.shape, is_mask=True)
    counts = np.bincount((np.asarray(subject, np.int32) << 8 | labels).ravel())
    return Counter(
        {
            (pair >> 8, None if pair & 255 == IGNORE else pair & 255): int(counts[pair])
            for pair in np.flatnonzero(counts).tolist()
            if pair >> 8 != IGNORE
        }
    )
