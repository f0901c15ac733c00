"""What a layout's reader is asked. Each is a function of a `Request` that gives a `Source`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.source import Source
from ubias_mm.watermark.columns import Columns
from ubias_mm.watermark.key import Key

TASKS = ("cls", "multilabel", "seg")


@dataclass(frozen=True)
class Request:
    """`path` is DATA, and `split` is None for the training one.

    Attributes:
        task: One of `TASKS`, if the user has named it.
        key: One that was fitted on this dataset, and so has settled how it is read.
        columns: Those that the user or the key has chosen.
    """

    path: Path
    split: str | None
    task: str | None
    key: Key | None
    columns: Columns

    @property
    def settled(self) -> bool:
        return bool(self.task or self.key)

    @property
    def seg_key(self) -> Key | None:
        return self.key if self.key and self.key.task == "seg" else None

    @property
    def multilabel(self) -> bool | None:
        """None if the labels must show it."""
        if self.key:
            return self.key.multilabel
        return self.task == "multilabel" if self.task else None

    def of_split(self, files: Sequence[Path]) -> tuple[list[Path], str]:
        """The files under DATA that belong to the split by their names, and the split's name."""
        named = {file: names.split_in(file.relative_to(self.path).as_posix()) for file in files}
        wanted = [self.split.casefold()] if self.split else names.TRAINING_SPLITS
        for split in wanted:
            if found := [file for file in files if named[file] == split]:
                return found, split
        if self.split and (found := [f for f in files if f.stem.partition("-")[0] == self.split]):
            return found, self.split
        return [file for file in files if not named[file]], "all"


Reader = Callable[[Request], Source | None]
"""It gives None if DATA does not have its layout, and raises if it has but cannot be read."""
