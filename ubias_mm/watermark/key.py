"""The owner's key: everything that marking and verifying need."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.watermark import draws, key_file
from ubias_mm.watermark.assignment import NONE, RELEASE_FLOOR, Assignment
from ubias_mm.watermark.blends import BlendEmbedder
from ubias_mm.watermark.embedding import Embedder, add_residual
from ubias_mm.watermark.fringes import FringeEmbedder
from ubias_mm.watermark.index import ImageIndex
from ubias_mm.watermark.protocol import PROTOCOL_VERSION, Protocol
from ubias_mm.watermark.quality import Budget
from ubias_mm.watermark.tiles import TileEmbedder
from ubias_mm.watermark.unet import NetworkEmbedder

IGNORE = 255
"""A mask's value for pixels that have no class."""

_PARTS = dict(
    assignment=Assignment, embedder=Embedder, budget=Budget, index=ImageIndex, protocol=Protocol
)
_OPTIONAL = ("index.sketches", "index.cleared_digests")
_EMBEDDERS = {
    part.kind: part for part in (FringeEmbedder, TileEmbedder, NetworkEmbedder, BlendEmbedder)
}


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
    embedder: Embedder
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
        embedder = _EMBEDDERS.get(str(entries.get("embedder.kind")))
        version = entries.get("protocol.version")
        if version not in range(1, PROTOCOL_VERSION + 1) or embedder is None:
            raise key_file.too_new(path)
        if version == 1:
            entries["protocol.handicaps"] = None
        entries = dict.fromkeys(_OPTIONAL) | entries
        try:
            values = _arguments(cls, entries, "")
            for name, part in (_PARTS | dict(embedder=embedder)).items():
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
        entries |= {"secret": self.secret.hex(), "embedder.kind": self.embedder.kind}
        entries = {n: v for n, v in entries.items() if v is not None or n not in _OPTIONAL}
        self.fingerprint = key_file.write(Path(path), entries)
        self.path = Path(path)

    @property
    def paper_threshold(self) -> float:
        """The paper accuses above this mean class accuracy, or pixel accuracy."""
        return 0.2 if self.task == "seg" else 2 / self.assignment.num_groups

    @property
    def why_not_for_release(self) -> str | None:
        if self.embedder.changes_labels:
            return "it changes the labels of the images that it marks"
        if (count := self.assignment.possibilities) < RELEASE_FLOOR:
            return f"it has {count:,} possible assignments, and a verdict needs {RELEASE_FLOOR:,}"
        return None

    def require_release(self, action: str) -> None:
        if cause := self.why_not_for_release:
            raise UbiasError(
                f"{self.path}: this key is for experiments and cannot {action}: {cause}. Fit a "
                "key with the default preset."
            )

    def with_throwaway_assignment(self) -> "Key":
        """A copy in memory with the same marks and images, and a new secret and assignment."""
        secret, old = draws.new_secret(), self.assignment
        assignment = Assignment.draw(secret, old.class_groups, old.num_marks)
        return replace(self, secret=secret, assignment=assignment)

    def residual(
        self, image: np.ndarray, row: int, labels: int | np.ndarray, bgr: bool = False
    ) -> np.ndarray:
        """The residual at strength 1 for the image at `row` of the index.

        It depends on the image and the key alone, so every run and process gets the same one.

        Args:
            labels: The image's class, or an (H, W) uint8 mask of classes and IGNORE.
        """
        # A draw costs a third of what marking a small image does.
        drawn = self.embedder.uses_chances or self.assignment.marks_per_group > 1
        choice, *chances = self._chances(row)[:3] if drawn else (0.0,)
        return self.embedder.residual(image, self.marks_for(labels, choice), chances, bgr)

    def label_once_marked(self, row: int) -> int:
        """The image's own class, unless the key is a backdoor's, which draws one at random."""
        if not self.embedder.changes_labels:
            return int(self.index.labels[row])
        classes = np.flatnonzero(self.assignment.class_groups != NONE)
        return int(classes[int(self._chances(row)[3] * len(classes))])

    def _chances(self, row: int) -> list[float]:
        return draws.uniform(self.secret, f"image {self.index.pixel_digests.item(row)}", 4).tolist()

    def marks_for(self, labels: int | np.ndarray, choice: float) -> int | np.ndarray:
        if not isinstance(labels, np.ndarray):
            return self.assignment.mark_of(labels, choice)
        table = np.full(IGNORE + 1, NONE, np.int16)
        classes = range(len(self.classes))
        table[: len(classes)] = [self.assignment.mark_of(label, choice) for label in classes]
        return table[labels]

    def embed(
        self, image: np.ndarray, row: int, labels: int | np.ndarray, bgr: bool = False
    ) -> np.ndarray:
        residual = self.residual(image, row, labels, bgr)
        return add_residual(image, residual, self.index.strengths.item(row))

    def __repr__(self) -> str:
        return f"Key({self.task}, {len(self.classes)} classes, fingerprint {self.fingerprint})"


def _names(record: Any) -> list[str]:
    return [entry.name for entry in fields(record) if entry.init]


def _arguments(record: type, entries: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name: entries[prefix + name] for name in _names(record) if prefix + name not in _PARTS}
