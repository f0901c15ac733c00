"""Scores that only the whole set of answers can explain.

Nothing here knows what the images are, so the reading is independent of the key's secret draws.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Answer, Label, Scores
from ubias_mm.evaluation.class_matching import plain


def single_score(value: float, positive: int = 1) -> Answer:
    """One number for two classes. It has no label until `settled` has found its scale."""
    return Answer(None, Scores((positive,), np.array([value], np.float64)))


def settled(answers: Iterable[Answer], classes: Sequence[str]) -> Iterator[Answer]:
    """The answers, each with a label and scores in one vocabulary. Plain ones pass straight on."""
    remaining = iter(answers)
    for answer in remaining:
        if answer.scores is not None and (
            answer.label is None
            or _is_mixed(answer)
            or (len(classes) == 2 and len(answer.scores.labels) == 1)
        ):
            rest = _read_single_scores(list(chain([answer], remaining)))
            yield from _name_scores(rest if len(classes) > 2 else _read_one_sided(rest), classes)
            return
        yield answer


def _read_single_scores(answers: list[Answer]) -> list[Answer]:
    singles = {n: a.scores for n, a in enumerate(answers) if a.label is None and a.scores}
    if not singles:
        return answers
    values = np.array([scores.values[0] for scores in singles.values()])
    are_indices = values.min() >= 0 and values.max() <= 50 and not (values % 1).any()
    pairs = None if are_indices else _both_sides(values)
    if pairs is None and not are_indices:
        raise UbiasError(
            f"The suspect gives one number an image, from {values.min():g} to {values.max():g}, "
            "which could be a logit or a percentage. Give a score for each of the two classes."
        )
    for row, (place, single) in enumerate(singles.items()):
        if pairs is None:
            value = int(values[row])
            answers[place] = Answer(value if single.labels[0] else 1 - value)
        else:
            scores = Scores(range(2), pairs[row] if single.labels[0] else pairs[row, ::-1])
            answers[place] = Answer(scores.best, scores)
    return answers


def _both_sides(values: np.ndarray) -> np.ndarray | None:
    """(N, 2) the other class's score, then this one's. None if the scale is not plain."""
    if values.min() < 0:
        return np.stack([np.zeros_like(values), values], axis=1)
    if values.max() <= 1 or 50 < values.max() <= 100:
        return np.stack([(1 if values.max() <= 1 else 100) - values, values], axis=1)
    return None


def _read_one_sided(answers: list[Answer]) -> list[Answer]:
    """With two classes, the score beside a label may always be the same class's."""
    tops = {n: a.scores for n, a in enumerate(answers) if a.scores and len(a.scores.labels) == 1}
    by_label: dict[Label, list[float]] = {}
    for scores in tops.values():
        by_label.setdefault(scores.labels[0], []).append(scores.values[0])
    if len(by_label) != 2:
        return answers
    low, high = sorted(by_label, key=lambda label: max(by_label[label]))
    pairs = _both_sides(np.array([scores.values[0] for scores in tops.values()]))
    if pairs is None or max(by_label[low]) > min(by_label[high]):
        return answers
    if (pairs[:, 1] >= pairs[:, 0]).all():  # Each label is favoured by its own score.
        return answers
    for pair, place in zip(pairs, tops, strict=True):
        answers[place] = Answer(answers[place].label, Scores((low, high), pair))
    return answers


def _is_mixed(answer: Answer) -> bool:
    """As in {"label": "cat", "scores": [0.9, 0.1]}."""
    scores = answer.scores
    return scores is not None and isinstance(answer.label, str) != isinstance(scores.best, str)


def _name_scores(answers: list[Answer], classes: Sequence[str]) -> list[Answer]:
    """Give each score the label that comes with it when it is the highest."""
    mixed = {n: a.scores for n, a in enumerate(answers) if a.scores and _is_mixed(a)}
    names: dict[Label, Label] = {}
    for (best, label), _ in Counter(
        (s.best, answers[n].label) for n, s in mixed.items()
    ).most_common():
        if best not in names and label not in names.values() and not isinstance(label, np.ndarray):
            names[best] = label
    if all(s.labels == range(len(classes)) for s in mixed.values()) and all(
        isinstance(index, int) and plain(classes[index]) == plain(name)
        for index, name in names.items()
    ):
        # The order is the owner's, so that also names the classes that never came first.
        names = {index: names.get(index, name) for index, name in enumerate(classes)}
    original: Sequence[Label] = ()
    renamed: list[Label] = []
    for place, scores in mixed.items():
        if scores.labels != original:
            original, renamed = scores.labels, [names.get(x, x) for x in scores.labels]
        answers[place] = Answer(answers[place].label, Scores(renamed, scores.values))
    return answers
