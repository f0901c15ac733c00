"""What a suspect says of an image, and its scores as probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ubias_mm.evaluation.pixel_scores import PixelScores

Label = int | str | None
"""One of the suspect's classes, by its index or its name. None is an abstention."""

_ROUNDING = 1.1  # Scores that were rounded for display can add up to more than the whole.
_FLOAT32_ERROR = 1e-5


@dataclass(frozen=True, eq=False)
class Scores:
    """(K,) `values` for the K `labels`, on the suspect's own scale. Perhaps only its top K."""

    labels: Sequence[Label]
    values: np.ndarray

    @property
    def best(self) -> Label:
        """The first label with the highest value."""
        return self.labels[int(self.values.argmax())]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Scores)
            and list(self.labels) == list(other.labels)
            and np.array_equal(self.values, other.values)
        )


@dataclass(frozen=True)
class Answer:
    """A label or a 2-D mask of indices, of any size, with scores if the suspect has them."""

    label: Label | np.ndarray
    scores: Scores | None = None
    pixel_scores: PixelScores | None = None


def probabilities(answers: Sequence[Answer]) -> list[Scores] | None:
    """Each answer's scores as float64 probabilities, or None if there are only labels.

    The scale is decided once, from the whole set: a single row of logits can look like anything.
    A top-k list may add up to less than 1. An abstention has no scores, and a bare label has 1.
    Where a probability rounds to 1, the sum of the others still gives its distance from 1.
    """
    rows = {
        place: np.asarray(answer.scores.values, np.float64)
        for place, answer in enumerate(answers)
        if answer.label is not None and answer.scores is not None and len(answer.scores.values)
    }
    if not rows:
        return None
    convert = _conversion(list(rows.values()))
    converted = []
    for place, answer in enumerate(answers):
        if place in rows and answer.scores is not None:
            converted.append(Scores(answer.scores.labels, convert(rows[place])))
        elif answer.label is None or isinstance(answer.label, np.ndarray):
            converted.append(Scores((), np.zeros(0)))
        else:
            converted.append(Scores((answer.label,), np.ones(1)))
    return converted


def log_odds(answers: Sequence[Answer]) -> list[Scores]:
    """For classes that do not exclude each other. A bare label is sure."""
    rows = []
    for answer in answers:
        sure = (
            [] if answer.label is None or isinstance(answer.label, np.ndarray) else [answer.label]
        )
        rows.append(answer.scores or Scores(sure, np.ones(len(sure))))
    values = np.concatenate([np.zeros(1), *(row.values for row in rows)])
    whole = 1 if values.max() <= 1 else 100 if 50 < values.max() <= 100 else None
    if values.min() < 0 or not whole:
        return rows
    return [Scores(row.labels, logit(row.values / whole)) for row in rows]


def _conversion(rows: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    low, high = min(row.min() for row in rows), max(row.max() for row in rows)
    if low >= 0 and (whole := _whole(rows, high)):
        # Dividing by the sum gives back the digits that float32 loses just under 1.
        if all(len(row) > 1 and abs(row.sum() / whole - 1) < _FLOAT32_ERROR for row in rows):
            return lambda row: row / row.sum()
        return lambda row: row / max(row.sum(), whole)
    if high <= _FLOAT32_ERROR:
        totals = [np.exp(row).sum() for row in rows]
        complete = all(abs(total - 1) < _FLOAT32_ERROR for total in totals)
        if 0.5 < max(totals) <= _ROUNDING and not (complete and len(rows[0]) > 1):
            return lambda row: np.exp(row) / max(np.exp(row).sum(), 1)  # The top log-probabilities.
    return _softmax


def _whole(rows: list[np.ndarray], high: float) -> int | None:
    """What certainty is worth, if these non-negative scores are shares and not logits."""
    if high <= 1 + _FLOAT32_ERROR:
        return 1
    most = max(row.sum() for row in rows)
    if high <= 100 * (1 + _FLOAT32_ERROR) and most <= 100 * _ROUNDING and (most >= 95 or high > 50):
        return 100
    if high <= 255 and 240 <= most <= 255 * _ROUNDING and not any((r % 1).any() for r in rows):
        return 255  # A quantised softmax.
    return None


def _softmax(logits: np.ndarray) -> np.ndarray:
    if len(logits) == 1:  # Against 0, since against nothing it would always be 1.
        return np.exp(-np.logaddexp(0, -logits))
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()
