"""Reading a classifier's output, in the forms that models, functions and services give it.

A form that could mean two things raises a ValueError that says so.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ubias_mm.evaluation.answers import Answer, Label, Scores
from ubias_mm.evaluation.class_matching import plain
from ubias_mm.evaluation.suspects.settling import single_score

# Field names, in lower case and without separators, the most telling first.
_LABEL_FIELDS = (
    *("label", "classname", "class", "predictedclass", "predictedlabel", "predlabel", "predclass"),
    *("prediction", "pred", "category", "tagname", "name", "classid", "classindex", "classidx"),
    *("labelid", "index", "idx"),
)
_SCORE_FIELDS = (
    *("logits", "logprobs", "scores", "probabilities", "probs", "proba", "confidences"),
    *("predscores", "predscore", "logit", "logprob", "score", "probability", "prob", "confidence"),
    "conf",
)
_LIST_FIELDS = ("predictions", "topk", "top", "top5", "results", "outputs", "output", "classes")
_NAME_FIELDS = ("labels", "classes", "classnames", "names", "indices", "classids")
_LONGEST_LABEL = 1000
_PAIR_OR_SCORES = (
    "its two numbers could be two scores, or an index and its score; give a mapping with `label` "
    "and `score`, or with `scores`"
)


def as_array(value: Any) -> np.ndarray:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    return np.asarray(value)


def fields_of(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {plain(name).replace(" ", "").replace("-", ""): v for name, v in record.items()}


def checked_scores(labels: Sequence[Label] | None, values: Any) -> Scores:
    """Minus infinity is the logarithm of 0, so it may stand beside real scores."""
    numbers = as_array(values)
    if numbers.dtype.kind not in "biuf" or not numbers.size or numbers.squeeze().ndim > 1:
        raise ValueError(f"its scores, of shape {numbers.shape}, are not one row of numbers")
    numbers = numbers.astype(np.float64).ravel()
    if not np.isfinite(numbers.max()):
        raise ValueError("its scores are NaN or infinite")
    if labels is not None and len(labels) != len(numbers):
        raise ValueError(f"it gives {len(numbers)} scores for {len(labels)} labels")
    return Scores(range(len(numbers)) if labels is None else labels, numbers)


class LabelReader:
    """Turns one suspect's outputs into answers, which `settled` completes.

    Args:
        classes: The owner's class names.
        multilabel: An image may have any number of them.
    """

    def __init__(self, classes: Sequence[str], multilabel: bool = False) -> None:
        self.multilabel = multilabel
        self.count, self.known = len(classes), {plain(name) for name in classes}
        self.numbered = any(name.isdecimal() for name in classes)
        self.integers_are_scores = False

    def read(self, output: Any) -> Answer:
        if isinstance(output, Answer):
            given = output.scores
            scores = given and checked_scores(given.labels, given.values)
            return with_scores(_label(output.label), scores)
        if isinstance(output, Mapping):
            return self._record(output)
        if self.multilabel and (answer := self._several(output)):
            return answer
        if isinstance(output, list | tuple) and len(output) == 1:
            return self.read(output[0])
        if isinstance(output, list | tuple) and len(output) == 2 and (pair := self._pair(output)):
            return pair
        if output is None or isinstance(output, str | bytes):
            return Answer(_label(output))
        if (value := _scalar(output)) is not None:
            if isinstance(value, float) and self.count == 2:
                return single_score(checked_scores(None, value).values[0])
            return Answer(_label(value))
        scores = self.scores(output)
        if isinstance(scores.labels, range) and len(scores.labels) == 2:
            self._require_two_scores(*scores.values)
        return Answer(scores.best, scores)

    def scores(self, value: Any, stated: bool = False) -> Scores:
        """From a row, a mapping or a top-k list. `stated` means that they are called scores."""
        if isinstance(value, Mapping):
            names = [_label(name) for name in value]
            if not self.numbered and all(isinstance(n, str) and n.isdecimal() for n in names):
                names = [int(str(name)) for name in names]  # JSON has no integer keys.
            return checked_scores(names, [_scalar(score) for score in value.values()])
        if isinstance(value, list | tuple) and value:
            if len(value) == 1 and isinstance(value[0], list) and not _is_entry(value[0]):
                return self.scores(value[0], stated)
            if _is_entry(value[0]):
                labels, values = zip(*map(_entry, value), strict=True)
                return checked_scores(labels, values)
        row = as_array(value)
        scores = checked_scores(None, row)
        if row.dtype.kind in "iu" and row.itemsize > 2 and not stated:
            self._require_integer_scores(row.ravel())
        return scores

    def scores_in(self, record: Mapping[Any, Any], label: Label) -> Scores | None:
        """The fullest scores that a record plainly holds. A single number is the label's."""
        fields, found = fields_of(record), []
        for name in (*_SCORE_FIELDS, *_LIST_FIELDS):
            if (value := fields.get(name)) is None:
                continue
            with suppress(ValueError, TypeError):
                stated = name in _SCORE_FIELDS
                if _scalar(value) is None:
                    found.append(self.named(self.scores(value, stated), record))
                elif stated and label is not None:
                    found.append(checked_scores((label,), value))
        return fullest(found, label)

    def named(self, scores: Scores, record: Mapping[Any, Any]) -> Scores:
        """A row of scores under the list of names that stands beside it, if one does."""
        fields = fields_of(record)
        for name in _NAME_FIELDS if isinstance(scores.labels, range) else ():
            with suppress(ValueError, TypeError, KeyError):
                names = fields[name]
                names = names if isinstance(names, list | tuple) else as_array(names).ravel()
                return checked_scores([_label(name) for name in names], scores.values)
        return scores

    def _several(self, output: Any) -> Answer | None:
        """The names of the classes that are present, or a number for each class."""
        if isinstance(output, list | tuple | set) and all(isinstance(x, str) for x in output):
            names: list[Label] = [*sorted(output)]
            return Answer(names[0], Scores(names, np.ones(len(names)))) if names else Answer(None)
        if output is None or isinstance(output, str | bytes):
            return None
        if isinstance(output, list | tuple) and any(map(_is_named, output)):
            return None
        values = as_array(output)
        if values.dtype.kind in "iu" and (values.size != self.count or values.max() > 1):
            raise ValueError(
                "its integers could be scores or the indices of classes; give the classes' names, "
                "or a float for each class"
            )
        scores = checked_scores(None, values)
        return Answer(scores.best, scores)

    def _record(self, record: Mapping[Any, Any]) -> Answer:
        if record and all(plain(name) in self.known for name in record):
            with suppress(ValueError):
                scores = self.scores(record)
                return Answer(scores.best, scores)
        fields = fields_of(record)
        labelled = next((name for name in _LABEL_FIELDS if name in fields), None)
        if labelled:
            answer = self.read(fields[labelled])
            if answer.scores is not None or isinstance(answer.label, np.ndarray):
                return answer
            return with_scores(answer.label, self.scores_in(record, answer.label))
        if found := self.scores_in(record, None):
            return Answer(found.best, found)
        for name in (*_SCORE_FIELDS, *_LIST_FIELDS):
            if name in fields:
                value = _scalar(fields[name])
                is_score = name in _SCORE_FIELDS and isinstance(value, int)
                return self.read(value + 0.0 if is_score else fields[name])
        if len(record) < 2 and not all(isinstance(name, int) for name in record):
            raise ValueError("its output is a mapping with neither a label nor scores")
        scores = self.scores(record)
        return Answer(scores.best, scores)

    def _pair(self, pair: Sequence[Any]) -> Answer | None:
        """A label with its score or scores. None if the two are scores, or entries of a list."""
        if hasattr(pair, "indices"):  # From torch's max or topk.
            indices = as_array(pair[1]).ravel().tolist()
            scores = checked_scores(indices, pair[0])
            return Answer(scores.best, scores)
        if _is_entry(pair[0]):
            return None
        first, second = map(_scalar, pair)
        if pair[0] is None:
            return Answer(None)
        if isinstance(first, int | str) and second is None:
            return with_scores(_label(first), self.scores(pair[1], stated=True))
        if first is None or second is None:
            raise ValueError("it gives two outputs, and either could be the answer; return one")
        is_tuple = isinstance(pair, tuple)
        if isinstance(second, str) or (is_tuple and (type(first), type(second)) == (float, int)):
            first, second = second, first
        typed = isinstance(first, int) and isinstance(second, float)
        if isinstance(first, str) or (typed and (is_tuple or self.count > 2)):
            label = _label(first)
            return with_scores(label, checked_scores((label,), second))
        # JSON may write the score 1.0 as 1.
        is_confidence = second >= 0.5 if typed else is_tuple and second > 50
        if self.count == 2 and first in (0, 1) and is_confidence:
            raise ValueError(_PAIR_OR_SCORES)
        return None

    def _require_two_scores(self, first: float, second: float) -> None:
        """An array turns an index into a float."""
        if 2 <= first < self.count and first % 1 == 0 and 0 < second < 1:
            raise ValueError(_PAIR_OR_SCORES)

    def _require_integer_scores(self, row: np.ndarray) -> None:
        """One row that cannot be a ranking shows that none is."""
        if self.integers_are_scores:
            return
        distinct = row.min() >= 0 and len(np.unique(row)) == len(row)
        if distinct and (len(row) != self.count or (len(row) > 2 and row.max() < len(row))):
            raise ValueError(
                f"its {len(row)} integers could be scores, or the indices of its top classes; "
                "give scores as floats, or only the best index"
            )
        self.integers_are_scores = True


def with_scores(label: Label, scores: Scores | None) -> Answer:
    return Answer(label, None if label is None else scores)


def fullest(found: Sequence[Scores | None], label: Label) -> Scores | None:
    """The longest that can belong to the label: they list it, or are in another vocabulary."""
    fitting = [
        scores
        for scores in found
        if scores is not None
        and (
            label is None
            or label in scores.labels
            or isinstance(label, str) != isinstance(scores.best, str)
        )
    ]
    return max(fitting, key=lambda scores: len(scores.labels), default=None)


def _scalar(value: Any) -> Any:
    """The one number or text in a value, or None if it holds anything else."""
    while isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, int | float | str):
        return value
    if value is None or isinstance(value, Mapping | list | tuple):
        return None
    item = array.item() if (array := as_array(value)).size == 1 else None
    return item.decode(errors="replace") if isinstance(item, bytes) else item


def _label(value: Any) -> Label:
    if value is None:
        return None
    value = _scalar(value)
    if isinstance(value, str) and len(value) <= _LONGEST_LABEL:
        return str(value) if value.strip() else None
    if isinstance(value, int | float) and abs(value) < 10**9 and value % 1 == 0:
        return int(value)
    raise ValueError("its output is neither labels nor a score for each class")


def _is_named(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return isinstance(value, Mapping) or (is_pair and isinstance(value[0], str))


def _is_entry(value: Any) -> bool:
    """Whether this is an item of a top-k list: a record, or a label with its score."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        return isinstance(value, Mapping)
    label, score = map(_scalar, value)
    return isinstance(label, str) or (isinstance(label, int) and isinstance(score, float))


def _entry(entry: Any) -> tuple[Label, Any]:
    if isinstance(entry, Mapping):
        fields = fields_of(entry)
        wanted = (_LABEL_FIELDS, _SCORE_FIELDS)
        entry = [next((fields[n] for n in names if n in fields), None) for names in wanted]
    label, score = entry
    if label is None or score is None:
        raise ValueError("an entry of its list lacks a label or a score")
    return _label(label), _scalar(score)
