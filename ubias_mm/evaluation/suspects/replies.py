"""Finding the answer in an endpoint's JSON reply."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ubias_mm.datasets.images import resize
from ubias_mm.evaluation.answers import Answer, Label, Scores
from ubias_mm.evaluation.class_matching import plain
from ubias_mm.evaluation.suspects.base import DatasetFacts
from ubias_mm.evaluation.suspects.journal import decode_mask
from ubias_mm.evaluation.suspects.mask_outputs import MaskReader
from ubias_mm.evaluation.suspects.outputs import LabelReader, checked_scores, fullest, with_scores

DEFAULT_LABEL_PATH = "label"


class ReplyReader:
    """Raises a ValueError for a reply without an answer. Its text quotes none of the reply's."""

    def __init__(self, dataset: DatasetFacts, label_path: str, scores_path: str | None) -> None:
        self.task, self.label_path, self.scores_path = dataset.task, label_path, scores_path
        self.labels = LabelReader(dataset.classes, dataset.multilabel)
        self.masks = MaskReader(dataset.classes)

    def read(self, body: bytes, shape: Sequence[int]) -> Answer:
        try:
            reply = json.loads(body)
        except ValueError, RecursionError:
            raise ValueError("it is not JSON") from None
        if (trail := _follow(reply, self.label_path)) is None:
            if self.task == "cls" and self.label_path == DEFAULT_LABEL_PATH:
                return self._without_label(reply)
            raise ValueError("nothing is there")
        *parents, value = trail
        if self.task == "seg":
            return self._mask(reply, value, shape)
        answer = self.labels.read(value)
        if answer.label is None or isinstance(answer.label, np.ndarray):
            return answer
        if self.scores_path is not None:
            return with_scores(answer.label, self._stated_scores(reply, answer.label))
        if answer.scores is not None and len(answer.scores.labels) > 1:
            return answer
        found = [answer.scores, *(self._scores_of(p, answer.label) for p in reversed(parents))]
        return Answer(answer.label, fullest(found, answer.label))

    def _mask(self, reply: Any, value: Any, shape: Sequence[int]) -> Answer:
        answer = self.masks.read(decode_mask(value) if isinstance(value, str) else value, shape)
        if not isinstance(mask := answer.label, np.ndarray):
            return answer
        if self.scores_path is not None:
            scores = self.masks.read(self._at_scores_path(reply)[-1], shape).pixel_scores
            answer = replace(answer, pixel_scores=scores)
        if mask.size > shape[0] * shape[1]:  # The journal holds every answer.
            answer = replace(answer, label=resize(mask, tuple(shape[:2]), is_mask=True))
        return answer

    def _at_scores_path(self, reply: Any) -> list[Any]:
        if (trail := _follow(reply, self.scores_path or "")) is None:
            raise ValueError(f"nothing is at --scores-path {self.scores_path!r}")
        return trail

    def _scores_of(self, parent: Any, label: Label) -> Scores | None:
        """In a record around the label, or in the top-k list that it heads."""
        if isinstance(parent, Mapping):
            return self.labels.scores_in(parent, label)
        with suppress(ValueError, TypeError):
            if len(parent) == 2 and isinstance(parent[1], float) and parent[0] == label:
                return checked_scores((label,), parent[1])
            if isinstance(parent[0], Mapping | list):
                scores = self.labels.scores(parent)
                return None if isinstance(scores.labels, range) else scores
        return None

    def _stated_scores(self, reply: Any, label: Label) -> Scores:
        trail = self._at_scores_path(reply)
        if isinstance(trail[-1], int | float):
            return checked_scores((label,), trail[-1])
        scores = self.labels.scores(trail[-1], stated=True)
        if label is not None and scores.labels == range(1):
            return Scores((label,), scores.values)
        beside = trail[-2] if len(trail) > 1 else None
        return self.labels.named(scores, beside) if isinstance(beside, Mapping) else scores

    def _without_label(self, reply: Any) -> Answer:
        """Only scores that are plainly so: an error message must not pass for an answer."""
        scores = None
        if self.scores_path is not None:
            scores = self._stated_scores(reply, None)
            if len(scores.labels) == 1 and not isinstance(scores.best, str):
                return self.labels.read(dict(score=scores.values[0]))
        elif isinstance(reply, list) and reply and not isinstance(reply[0], str):
            answer = self.labels.read(reply)
            scores = None if answer.label is None else answer.scores
        elif isinstance(reply, Mapping):
            if reply and all(plain(name) in self.labels.known for name in reply):
                return self.labels.read(reply)
            scores = self.labels.scores_in(reply, None)
        if scores is None:
            raise ValueError("nothing is there")
        return Answer(scores.best, scores)


def _follow(reply: Any, path: str) -> list[Any] | None:
    """The values along a path of keys and list positions, from the reply down."""
    trail = [reply]
    try:
        for step in filter(None, path.split(".")):
            trail.append(trail[-1][int(step) if isinstance(trail[-1], list) else step])
    except ValueError, LookupError, TypeError:
        return None
    return trail
