"""The one interface through which `verify` meets a suspect."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Answer, Label
from ubias_mm.evaluation.suspects.settling import settled


class Query(Protocol):
    """An image to ask about. The images of one audit may differ in size."""

    @property
    def name(self) -> str: ...

    def image(self) -> np.ndarray:
        """(H, W, 3) uint8 RGB."""


@dataclass(frozen=True)
class DatasetFacts:
    """All that a suspect is told of the owner's dataset. None of it is secret.

    Attributes:
        task: "cls" or "seg".
        classes: The owner's class names.
        grey: Its images have one channel.
        multilabel: An image may have any number of the classes.
    """

    task: str
    classes: Sequence[str]
    grey: bool = False
    multilabel: bool = False


class Suspect(ABC):
    """Something that labels images, with scores if it has them. It never sees the key.

    Attributes:
        identity: What it is, for the report. No credentials.
        classes: Its class names, or a range, in its own order. None if it does not say. Its
            scores may say, so read this after the last answer.
        dataset: Set when it is opened.
    """

    identity: dict[str, str]
    classes: Sequence[Label] | None = None
    dataset: DatasetFacts

    @abstractmethod
    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        """One answer for each query, in order."""

    def _finished(self, answers: Iterable[Answer]) -> Iterator[Answer]:
        """Settle what single answers leave open, and note the classes that all of them score."""
        shared: Sequence[Label] | None = None
        for answer in (
            answers if self.dataset.multilabel else settled(answers, self.dataset.classes)
        ):
            if self.classes is None and answer.scores is not None:
                labels = answer.scores.labels
                if shared is None:
                    shared = labels
                elif shared and labels != shared and set(labels) != set(shared):
                    shared = ()
            yield answer
        if shared and len(shared) > 1:
            if all(isinstance(label, str) for label in shared):
                self.classes = list(shared)
            elif set(shared) == set(range(len(shared))):
                self.classes = range(len(shared))


def file_sha256(path: str | Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UbiasError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
