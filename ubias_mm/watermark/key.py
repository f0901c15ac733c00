"""The owner's key: everything that marking and verifying need."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.watermark import draws, key_file, key_format
from ubias_mm.watermark.assignment import Assignment
from ubias_mm.watermark.class_marks import ClassMarks
from ubias_mm.watermark.columns import Columns
from ubias_mm.watermark.controls import Controls
from ubias_mm.watermark.evidence import RELEASE_FLOOR, EvidenceKind
from ubias_mm.watermark.index import ImageIndex
from ubias_mm.watermark.quality import Budget
from ubias_mm.watermark.twins import Twins


@dataclass(eq=False, repr=False)
class Key:
    """A dataset's identity and controls, and its kinds of evidence.

    It is made by `fit`, and opened with `Key.load`.

    Attributes:
        task: "cls" or "seg".
        classes: The owner's class names, in the order of their indices.
        split: The part of the dataset that the key covers.
        label_table: For segmentation, (256,) the class of each value in a mask file.
        dataset: The name of the dataset's folder, and `created` the day of the fit. Format 1 has
            neither.
        columns: How its table or its parquet shards were read.
        multilabel: An image may have any number of the classes. Such a key has twins alone.
        path: The file that it was loaded from or saved to.
        fingerprint: That file's SHA-256, to publish with the release.
        licensee: Whose copy it publishes, or None for the public one. It is never stored.
    """

    task: str
    classes: list[str]
    split: str
    secret: bytes
    label_table: np.ndarray
    budget: Budget
    index: ImageIndex
    controls: Controls
    class_marks: ClassMarks
    twins: Twins | None = None
    dataset: str | None = None
    created: str | None = None
    columns: Columns | None = None
    multilabel: bool = False
    path: Path | None = field(default=None, init=False)
    fingerprint: str = field(default="", init=False)
    format: int = field(default=key_file.FORMAT_VERSION, init=False)
    licensee: str | None = field(default=None, init=False)

    @classmethod
    def load(cls, source: str | Path | Key) -> Key:
        if isinstance(source, Key):
            return source
        path = Path(source).expanduser()
        entries, fingerprint, version = key_file.read(path)
        key = cls(**key_format.read_parts(entries, path))
        key.path, key.fingerprint, key.format = path, fingerprint, version
        return key

    def save(self, path: str | Path) -> None:
        """Write a new file that only its owner can read. An existing file is never replaced."""
        self.fingerprint = key_file.write(Path(path), key_format.entries_of(self))
        self.path = Path(path)

    @property
    def kinds(self) -> list[EvidenceKind]:
        return [self.class_marks, self.twins] if self.twins else [self.class_marks]

    @property
    def is_grey(self) -> bool:
        return self.class_marks.embedder.is_grey

    @cached_property
    def changed(self) -> np.ndarray:
        """(images,) bool, the rows of the index that a release changes."""
        return self._kind_numbers > 0

    @property
    def num_changed(self) -> int:
        return int(self.changed.sum())

    def kind_of(self, row: int) -> EvidenceKind:
        """What the changed image at this row holds."""
        return self.kinds[self._kind_numbers.item(row) - 1]

    @cached_property
    def _kind_numbers(self) -> np.ndarray:
        return np.select([kind.changed(self) for kind in self.kinds], range(1, len(self.kinds) + 1))

    def publish(
        self, image: np.ndarray, row: int, labels: int | np.ndarray, bgr: bool = False
    ) -> np.ndarray:
        """See `EvidenceKind.publish`."""
        return self.kind_of(row).publish(self, image, row, labels, bgr)

    @property
    def why_not_for_release(self) -> str | None:
        marks = self.class_marks
        if marks.embedder.changes_labels:
            return "it changes the labels of the images that it marks"
        enough = any(kind.possibilities >= RELEASE_FLOOR for kind in self.kinds)
        if not enough and self.twins and not marks.in_use:
            return f"it has {len(self.twins.pairs)} pairs of twins, and a verdict needs 20"
        if not enough or not marks.assignment.randomised:
            return (
                f"it has {marks.possibilities:,} possible assignments, and a verdict needs "
                f"{RELEASE_FLOOR:,}"
            )
        return None

    def require_release(self, action: str) -> None:
        if cause := self.why_not_for_release:
            raise UbiasError(
                f"{self.path}: this key is for experiments and cannot {action}: {cause}. Fit a "
                "key with the default preset."
            )

    def for_copy(self, licensee: str | None) -> Key:
        """The same key, with that licensee's coins. `ledger.licensed` checks the name too."""
        key = copy.copy(self)
        key.licensee = licensee
        return key

    def with_throwaway_draws(self) -> Key:
        """A copy in memory with the same marks and twins, and a new assignment and new coins."""
        secret, old = draws.new_secret(), self.class_marks.assignment
        assignment = Assignment.draw(secret, old.class_groups, old.num_marks)
        marks = replace(self.class_marks, assignment=assignment)
        return replace(self, secret=secret, class_marks=marks)

    def __repr__(self) -> str:
        return f"Key({self.task}, {len(self.classes)} classes, fingerprint {self.fingerprint})"
