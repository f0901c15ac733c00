"""Answers saved as they come, so that an interrupted audit resumes without paying twice."""

import base64
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from ubias_mm.datasets.images import encode_png, open_image
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.tally import Answer


def decode_mask(text: str) -> np.ndarray:
    """From a base64 PNG, with or without a data: prefix."""
    content = base64.b64decode(text.rpartition(",")[2], validate=True)
    return np.asarray(open_image(content, "the mask"))


class Journal:
    """JSON lines: first the audit that they belong to, then one answer each.

    Attributes:
        started: When the first of them was asked for.
    """

    def __init__(self, path: Path, audit: dict[str, str]) -> None:
        self.path = path
        self.answers: dict[str, Answer] = {}
        self.started = datetime.now(UTC).isoformat(timespec="seconds")
        try:
            content = path.read_bytes() if path.exists() else b""
            if not content:
                self._append(dict(audit=audit, started=self.started))
                return
            whole = content[: content.rfind(b"\n") + 1]  # A kill may have cut the last line.
            header, *records = map(json.loads, whole.splitlines())
            belongs, self.started = header["audit"] == audit, header["started"]
            for record in records:
                mask = record.get("mask")
                self.answers[record["file"]] = decode_mask(mask) if mask else record["label"]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UbiasError(f"{path}: this is not a journal. Give another --journal.") from error
        if not belongs:
            raise UbiasError(
                f"{path}: this journal is from another key, endpoint or label path. Give another "
                "--journal."
            )
        os.truncate(path, len(whole))

    def add(self, name: str, answer: Answer) -> None:
        if isinstance(answer, np.ndarray):
            mask = base64.b64encode(encode_png(answer.astype(np.uint8))).decode()
            self._append(dict(file=name, mask=mask))
        else:
            self._append(dict(file=name, label=answer))
        self.answers[name] = answer

    def _append(self, record: dict[str, Any]) -> None:
        # Private, since a cheating model's answers show the assignment.
        with open(self.path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.dumps(record) + "\n")
