"""The owner's key: everything that marking and verifying need."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.watermark import draws, key_file
from ubias_mm.watermark.assignment import NONE, RELEASE_FLOOR, Assignment
from ubias_mm.watermark.embedding import TileEmbedder, add_residual
from ubias_mm.watermark.index import ImageIndex
from ubias_mm.watermark.protocol import PROTOCOL_VERSION, Protocol
from ubias_mm.watermark.quality import Budget

IGNORE = 255
"""A mask's value for pixels that have no class."""

_PARTS = dict(
    assignment=Assignment, embedder=TileEmbedder, budget=Budget, index=ImageIndex, protocol=Protocol
)


@dataclass(eq=False, repr=False)
class Key:
    """Made by `fit`, opened with `Key.load`.

    Attributes:
        task: "cls" or "seg".
        classes: The owner's class names, in the order of their indices.
        split: The part of the dataset that the key covers.
        label_table: For segmentation, (256,) the class of each value in a mask file.
        path: The file that it was loaded from or saved to.
        fingerprint: That file's SHA-256, to publish with the release.
    """

    task: str
    classes: list[str]
    split: str
    secret: bytes
    label_table: np.ndarray
    assignment: Assignment
    embedder: TileEmbedder
    budget: Budget
    index: ImageIndex
    protocol: Protocol
    path: Path | None = field(default=None, init=False)
    fingerprint: str = field(default="", init=False)

    @classmethod
    def load(cls, source: "str | Path | Key") -> "Key":
        if isinstance(source, Key):
            return source
        path = Path(source).expanduser()
        entries, fingerprint = key_file.read(path)
        if entries.get("protocol.version") != PROTOCOL_VERSION:
            raise key_file.too_new(path)
        try:
            values = _arguments(cls, entries, "")
            for name, part in _PARTS.items():
                values[name] = part(**_arguments(part, entries, f"{name}."))
            key = cls(**{**values, "secret": bytes.fromhex(values["secret"])})
        except (KeyError, TypeError, ValueError) as error:
            raise key_file.damaged(path, "it lacks an entry") from error
        key.path, key.fingerprint = path, fingerprint
        return key

    def save(self, path: str | Path) -> None:
        """Write a new file that only its owner can read. An existing file is never replaced."""
        entries = {name: getattr(self, name) for name in _names(self) if name not in _PARTS}
        for prefix in _PARTS:
            part = getattr(self, prefix)
            entries |= {f"{prefix}.{name}": getattr(part, name) for name in _names(part)}
        self.fingerprint = key_file.write(Path(path), {**entries, "secret": self.secret.hex()})
        self.path = Path(path)

    @property
    def is_for_release(self) -> bool:
        return self.assignment.possibilities >= RELEASE_FLOOR

    def require_release(self, action: str) -> None:
        if not self.is_for_release:
            raise UbiasError(
                f"{self.path}: this key is for experiments and cannot {action}: it has "
                f"{self.assignment.possibilities:,} possible assignments, and a verdict needs "
                f"{RELEASE_FLOOR:,}. Fit a key with the default preset."
            )

    def with_throwaway_assignment(self) -> "Key":
        """A copy in memory with the same marks and images, and a new secret and assignment."""
        secret, old = draws.new_secret(), self.assignment
        assignment = Assignment.draw(secret, old.class_groups, old.num_marks)
        return replace(self, secret=secret, assignment=assignment)

    def residual(self, image: np.ndarray, row: int, labels: int | np.ndarray) -> np.ndarray:
        """The residual at strength 1 for the image at `row` of the index.

        It depends on the image and the key alone, so every run and process gets the same one.

        Args:
            labels: The image's class, or an (H, W) uint8 mask of classes and IGNORE.
        """
        choice, *offset = draws.uniform(self.secret, f"image {self.index.pixel_digests[row]}", 3)
        return self.embedder.residual(image, self.marks_for(labels, choice), offset)

    def marks_for(self, labels: int | np.ndarray, choice: float) -> int | np.ndarray:
        class_marks = self.assignment.class_marks(choice)
        if not isinstance(labels, np.ndarray):
            return int(class_marks[labels])
        table = np.full(IGNORE + 1, NONE, np.int16)
        table[: len(class_marks)] = class_marks
        return table[labels]

    def embed(self, image: np.ndarray, row: int, labels: int | np.ndarray) -> np.ndarray:
        return add_residual(image, self.residual(image, row, labels), self.index.strengths[row])

    def __repr__(self) -> str:
        return f"Key({self.task}, {len(self.classes)} classes, fingerprint {self.fingerprint})"


def _names(record: Any) -> list[str]:
    return [entry.name for entry in fields(record) if entry.init]


def _arguments(record: type, entries: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name: entries[prefix + name] for name in _names(record) if prefix + name not in _PARTS}
