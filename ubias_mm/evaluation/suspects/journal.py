"""Answers saved as they come, so that an interrupted audit resumes without paying twice."""

import base64
import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ubias_mm.datasets.images import encode_png, open_image, resize
from ubias_mm.datasets.release import write_private
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.pixel_scores import PixelScores
from ubias_mm.evaluation.suspects.outputs import checked_scores

_JITTER = 0.01  # What another GPU or batch may change: of a score's range, or of a mask's pixels.


@dataclass(frozen=True)
class JournalIdentity:
    """Where an endpoint's answers to a key's probes are kept, and how they are known again.

    Attributes:
        audit: The key's fingerprint, and a keyed digest of all that could select a model.
        unkeyed_audit: The same in the first format, which covers only the URL and the label path.
        is_default: The user did not choose the path.
        is_plain: The requests have nothing that the first format leaves out.
    """

    path: Path
    audit: dict[str, str]
    unkeyed_audit: dict[str, str]
    is_default: bool
    is_plain: bool


def decode_mask(text: str) -> np.ndarray:
    """From a base64 PNG, with or without a data: prefix."""
    content = base64.b64decode(text.rpartition(",")[2], validate=True)
    return np.asarray(open_image(content, "the mask"))


class Journal:
    """JSON lines: first the audit that they belong to, then one answer each.

    Attributes:
        started: When the first of them was asked for.
        is_bound: False for the first format, until `bind` ties it to these requests.
    """

    started: str
    is_bound: bool

    def __init__(self, identity: JournalIdentity) -> None:
        self.identity, self.path = identity, identity.path
        self.answers: dict[str, Answer] = {}
        try:
            content = self.path.read_bytes() if self.path.exists() else b""
            if content:
                self._resume(content)
            else:
                self._start()
        except OSError as error:
            raise self._unusable(error) from error

    def add(self, name: str, answer: Answer) -> None:
        record: dict[str, Any] = dict(file=name, label=answer.label)
        if isinstance(answer.label, np.ndarray):
            record = dict(file=name, mask=base64.b64encode(encode_png(answer.label)).decode())
            if answer.pixel_scores:
                record["pixel_scores"] = answer.pixel_scores.as_text()
        elif answer.scores is not None:
            record["scores"] = answer.scores.values.tolist()
            if answer.scores.labels != range(len(answer.scores.values)):
                record["labels"] = list(answer.scores.labels)
        self._append(record)
        self.answers[name] = answer

    def bind(self) -> None:
        if not self.is_bound:
            self._append(dict(audit=self.identity.audit))
            self.is_bound = True

    def set_aside(self) -> Path:
        """Start again. The old answers are evidence about the old model, so they are kept."""
        names = (self.path.with_suffix(f".{number}.jsonl") for number in count(1))
        try:
            old = self.path.rename(next(name for name in names if not os.path.lexists(name)))
            self._start()
        except OSError as error:
            raise self._unusable(error) from error
        return old

    def _start(self) -> None:
        self.answers, self.is_bound = {}, True
        self.started = datetime.now(UTC).isoformat(timespec="seconds")
        header = json.dumps(dict(audit=self.identity.audit, started=self.started))
        write_private(self.path, f"{header}\n".encode())

    def _resume(self, content: bytes) -> None:
        whole = content[: content.rfind(b"\n") + 1]  # A kill may have cut the last line.
        try:
            header, *lines = whole.splitlines()
            audit, self.started = (json.loads(header)[name] for name in ("audit", "started"))
            for record in map(json.loads, lines):
                if "audit" in record:
                    audit = record["audit"]
                else:
                    self.answers[record["file"]] = _answer(record)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UbiasError(
                f"{self.path}: this is not a journal. Give another --journal."
            ) from error
        self.is_bound = audit == self.identity.audit
        if not self.is_bound and audit != self.identity.unkeyed_audit:
            raise UbiasError(
                f"{self.path}: this journal is from another key, or from requests with another "
                "URL, header, --send, --image-field or path. Give another --journal."
            )
        if len(whole) < len(content):
            os.truncate(self.path, len(whole))

    def _append(self, record: dict[str, Any]) -> None:
        try:
            with open(self.path, "a", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                file.write(json.dumps(record) + "\n")
        except OSError as error:
            raise self._unusable(error) from error

    def _unusable(self, error: OSError) -> UbiasError:
        return UbiasError(
            f"{self.path}: the journal cannot be kept ({error.strerror}). Check the free space "
            "and the permissions, or give another --journal."
        )


def _answer(record: dict[str, Any]) -> Answer:
    if mask := record.get("mask"):
        scores = record.get("pixel_scores")
        return Answer(decode_mask(mask), pixel_scores=scores and PixelScores.from_text(scores))
    if "scores" not in record:
        return Answer(record["label"])
    return Answer(record["label"], checked_scores(record.get("labels"), record["scores"]))


def alike(old: Answer, new: Answer) -> bool:
    """Whether one model could have given both answers to an image."""
    if isinstance(old.label, np.ndarray) and isinstance(new.label, np.ndarray):
        return (resize(new.label, old.label.shape, is_mask=True) != old.label).mean() <= _JITTER
    if isinstance(old.label, np.ndarray) or isinstance(new.label, np.ndarray):
        return False
    if old.scores is None or new.scores is None:
        return old.label == new.label
    before, now = (
        dict(zip(scores.labels, scores.values, strict=True)) for scores in (old.scores, new.scores)
    )
    shared = [label for label in before if label in now]
    if len(shared) < max(1, len(before) - 1, len(now) - 1):  # A top-k list's last may swap.
        return False
    # A label may only move between scores that were tied.
    tolerance = _JITTER * np.abs(old.scores.values[np.isfinite(old.scores.values)]).max()
    if old.label != new.label and not (
        old.label in before
        and new.label in before
        and abs(before[old.label] - before[new.label]) <= tolerance
    ):
        return False
    return np.allclose([before[x] for x in shared], [now[x] for x in shared], 0, tolerance)
