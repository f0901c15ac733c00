"""Where a dataset keeps its labels, if that is a table or parquet shards."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """A key stores them, so that `mark` needs no flags.

    Attributes:
        file: The table or the first shard, from the dataset's root.
    """

    image: str | None = None
    labels: Sequence[str] = ()
    mask: str | None = None
    file: str | None = None

    def __bool__(self) -> bool:
        return bool(self.image or self.labels or self.mask)
