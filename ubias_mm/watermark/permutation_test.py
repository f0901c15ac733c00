"""How likely a model that never saw the marked data is to match the assignment this well.

The answers are fixed and the assignment is what varies, so nothing is assumed about the model.
Stored keys depend on these results: a change needs a new protocol version.
"""

import math

import numpy as np

from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import count_assignments

SCORE_LEVELS = 64
_GRADED_LEVELS = 12  # To a standard deviation.
_LEAST_PROBABILITY, _LEAST_SPREAD = 1e-9, 1e-4
MOST_EXACT_STATES = 4096
SAMPLES = 20_000
TILTS = (0.0, 0.3, 0.6, 1.0, 1.5, 2.2, 3.2)


def score_table(
    votes: np.ndarray,
    totals: np.ndarray,
    opposite_weight: float = 0,
    handicaps: np.ndarray | None = None,
) -> np.ndarray:
    """(marks, groups) the square root of each share of answers, in whole 64ths.

    Whole numbers make ties exact and the null distribution countable.

    Args:
        votes: (marks, groups) how many answers to each mark named a class of each group.
        totals: (marks,) how many answers each mark got, misses included.
        opposite_weight: For pools in which marks 2k and 2k + 1 are each other's negative. That
            much of the opposite's score is taken off, since a class that a suspect gives to both
            signs says nothing of the assignment.
        handicaps: (marks, groups) whole numbers to take off too, for what a mark is apt to score
            with any model. A group that is answered alike for every mark keeps its tie.
    """
    roots = np.array(
        [
            [math.isqrt(SCORE_LEVELS**2 * int(vote) // int(total)) for vote in row]
            for row, total in zip(votes, totals, strict=True)
        ]
    )
    if not opposite_weight and handicaps is None:
        return roots
    scores = roots - (opposite_weight * roots[_opposites(len(roots))]).astype(int)
    if handicaps is not None:
        scores -= handicaps * (np.ptp(roots, axis=0) > 0)
    # Every assignment gives a group as many marks, so this shifts them all alike.
    return scores - scores.min(axis=0)


def graded_score_table(
    probabilities: np.ndarray, opposite_weight: float = 0, handicaps: np.ndarray | None = None
) -> np.ndarray:
    """`score_table` for a suspect with scores, which show a mark even where it tips no label.

    Args:
        probabilities: (carriers, marks, groups).
        handicaps: Whatever part of the table follows them is taken off.
    """
    logits = np.log(probabilities + _LEAST_PROBABILITY)
    logits -= logits.mean(axis=2, keepdims=True)
    logits -= logits.mean(axis=1, keepdims=True)
    # Every carrier counts alike, however much the marks move it.
    table = (logits / (logits.std(axis=1, keepdims=True) + _LEAST_SPREAD)).mean(axis=0)
    table -= opposite_weight * table[_opposites(len(table))]
    if handicaps is not None and (leaning := handicaps - handicaps.mean(axis=0)).any():
        table -= leaning * (table * leaning).sum() / np.square(leaning).sum()
    scores = np.rint(_GRADED_LEVELS * table / (table.std() + _LEAST_SPREAD)).astype(int)
    return scores - scores.min(axis=0)


def _opposites(marks: int) -> np.ndarray:
    return np.minimum(np.arange(marks) ^ 1, marks - 1)


def statistic(scores: np.ndarray, group_marks: np.ndarray) -> int:
    return int(scores[group_marks, np.arange(len(group_marks))[:, None]].sum())


class NullDistribution:
    """The statistic's distribution over all assignments. It never sees the real one.

    Up to 12 groups are counted exactly. More are importance-sampled, with the tested
    assignment's own weight included, which keeps the p-value valid at any sample size
    (Harrison, Biometrika 99(1), 2012).

    Attributes:
        probabilities: The chance of each value of the statistic, from 0 up.
    """

    def __init__(self, scores: np.ndarray, marks_per_group: int, secret: bytes) -> None:
        marks, groups = scores.shape
        self.scores = scores
        self.exact = (marks_per_group + 1) ** groups <= MOST_EXACT_STATES
        # Groups that were never answered tie under every assignment.
        answered = int(scores.any(axis=0).sum())
        self.min_p_value = 1 / count_assignments(marks, answered, marks_per_group)
        if self.exact:
            self._mass = _count_by_statistic(scores, marks_per_group)
        else:
            slots = np.repeat(scores.T, marks_per_group, axis=0)
            self._proposals = _tilted_proposals(slots)
            picks = _sample(self._proposals, secret)
            values = slots[np.arange(len(slots)), picks].sum(axis=1)
            self._mass = np.bincount(values, _weights(self._proposals, picks))
        self.probabilities = self._mass / self._mass.sum()

    def p_value(self, group_marks: np.ndarray) -> float:
        """The chance of a statistic at least as high as this assignment's, ties included."""
        observed = statistic(self.scores, group_marks)
        if not self._mass[:observed].any():
            return 1.0
        tail = self._mass[observed:].sum()
        if self.exact:
            return float(tail / self._mass.sum())
        own_weight = _weights(self._proposals, group_marks.reshape(1, -1))[0]
        return float(np.clip((own_weight + tail) / (SAMPLES + 1), self.min_p_value, 1))


def least_p_value(nulls: list[NullDistribution], group_marks: np.ndarray) -> tuple[float, int]:
    """The least of several tests' p-values, times their number, and which test gave it."""
    p_values = [null.p_value(group_marks) for null in nulls]
    return min(1.0, len(nulls) * min(p_values)), int(np.argmin(p_values))


def _count_by_statistic(scores: np.ndarray, each: int) -> np.ndarray:
    """Count assignments mark by mark. The state is how many marks each group holds so far."""
    groups = scores.shape[1]
    values = each * int(scores.max(axis=0).sum()) + 1
    counts = np.zeros(((each + 1) ** groups, values))
    counts[0, 0] = 1
    for row in scores:
        before = counts.copy()  # What stays in `counts` makes this mark a decoy.
        for group, score in enumerate(row):
            shape = ((each + 1) ** group, each + 1, -1, values)
            joined = counts.reshape(shape)[:, 1:, :, score:]
            joined += before.reshape(shape)[:, :-1, :, : values - score]
    return counts[-1]


def _tilted_proposals(slots: np.ndarray) -> np.ndarray:
    """(tilts, slots, marks) preferences for high scores. Any positive values would be valid."""
    count, marks = slots.shape
    square = np.vstack([slots, np.zeros((marks - count, marks))])
    square = square - square.mean(axis=0) - square.mean(axis=1, keepdims=True) + square.mean()
    balanced = np.exp(np.multiply.outer(TILTS, square / max(square.std(), 1.0)))
    for _ in range(200):
        balanced /= balanced.sum(axis=2, keepdims=True)
        balanced /= balanced.sum(axis=1, keepdims=True)
    wanted_later = np.maximum(1 - balanced.cumsum(axis=1), 0)
    return (balanced / (wanted_later + 1e-3))[:, :count] + 1e-12


def _sample(proposals: np.ndarray, secret: bytes) -> np.ndarray:
    """(SAMPLES, slots) independent assignments, each from a random one of the proposals."""
    tilts, slots, marks = proposals.shape
    uniform = draws.uniform(secret, "null samples", SAMPLES * (slots + 1)).reshape(-1, SAMPLES)
    tilt = (uniform[-1] * tilts).astype(int)
    free = np.ones((SAMPLES, marks))
    picks = np.empty((SAMPLES, slots), int)
    for slot in range(slots):
        reach = (proposals[tilt, slot] * free).cumsum(axis=1)
        picks[:, slot] = (reach > uniform[slot, :, None] * reach[:, -1:]).argmax(axis=1)
        free[np.arange(SAMPLES), picks[:, slot]] = 0
    return picks


def _weights(proposals: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Each assignment's chance under the uniform draw, over its chance under the proposals."""
    tilts, slots, marks = proposals.shape
    free = np.ones((len(picks), marks))
    ratio = np.ones((len(picks), tilts))
    for slot in range(slots):
        preferences = proposals[:, slot].T
        ratio *= preferences[picks[:, slot]] / (free @ preferences) * (marks - slot)
        free[np.arange(len(picks)), picks[:, slot]] = 0
    return 1 / ratio.mean(axis=1)
