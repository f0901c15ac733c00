"""The signs by which a split's original images are known again in other files."""

import hashlib
import os
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from itertools import islice

import numpy as np

from ubias_mm.datasets.images import sketch_file
from ubias_mm.datasets.layouts import Source
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark import sketches
from ubias_mm.watermark.index import digest_file
from ubias_mm.watermark.key import Key

_SAMPLED, _RUN = 12, 16


class Likeness(IntEnum):
    NONE = 0
    UNMARKED = 1  # A copy of one of the split's images that stays as it is.
    MARKED = 2


class Originals:
    """All but the digests is worked out only when a file calls for it.

    Args:
        rows: Each sample's row in the key's index.
    """

    def __init__(self, key: Key, source: Source, rows: list[int]) -> None:
        self.key, self.source, self.rows = key, source, rows
        self.marked = [s for s, r in zip(source.samples, rows, strict=True) if key.changed[r]]
        cleared = key.index.cleared_digests
        self._cleared = set() if cleared is None else set(cleared.tolist())

    def by_digest(self, content: bytes) -> Likeness | None:
        """None if the key does not know these bytes."""
        digest = digest_file(content)
        if rows := self.key.index.rows_with_file(digest):
            return self._of_rows(rows)
        return Likeness.NONE if digest in self._cleared else None

    def by_sketches(self, found: Iterable[bytes], any_levels: bool = False) -> Likeness:
        """Of the pictures with these sketches, the likeness that matters most."""
        (gallery, rows), found, most = self.gallery, iter(found), Likeness.NONE
        while most != Likeness.MARKED and (batch := list(islice(found, 256))):
            pairs = gallery.matches(sketches.stack(batch), any_levels)
            most = max(most, self._of_rows(rows[pairs[:, 1]].tolist()))
        return most

    def _of_rows(self, rows: list[int]) -> Likeness:
        return Likeness(bool(rows) + bool(self.key.changed[rows].any()))

    @cached_property
    def gallery(self) -> tuple[sketches.Gallery, np.ndarray]:
        """With the row in the key's index of each of its pictures."""
        if (stored := self.key.index.sketches) is not None:
            return sketches.Gallery(stored), np.arange(len(stored))
        samples = self.source.samples
        made = parallel_map(lambda s: sketch_file(s.content(), s.path), samples, "Sketching")
        return sketches.Gallery(sketches.stack(list(made))), np.array(self.rows)

    @cached_property
    def _sampled(self) -> list[np.ndarray]:
        """A dump of the dataset holds these too."""
        chosen = self.marked[:: -(-len(self.marked) // _SAMPLED) or 1]
        return [sample.read(decoded_before=True).pixels for sample in chosen]

    @cached_property
    def shapes(self) -> set[tuple[int, ...]]:
        return {image.shape[:2] for image in self._sampled}

    @cached_property
    def runs(self) -> list[np.ndarray]:
        """Varied runs of values from the middle of some originals: as a plane, RGB and BGR."""
        runs = []
        for image in self._sampled:
            line = image[len(image) // 2, max(0, (image.shape[1] - _RUN) // 2) :][:_RUN]
            if len(np.unique(line[:, 0])) >= 6:
                runs += [line[:, 0], line.ravel(), line[:, ::-1].ravel()]
        return runs

    @cached_property
    def checksums(self) -> set[bytes]:
        """Of the marked images' files, in hex. One that is the file's name tells nothing."""
        found = set()
        for sample in self.marked:
            content, name = sample.content(), os.fsencode(sample.path.lower())
            sums = (hashlib.new(kind, content).hexdigest() for kind in ("md5", "sha1", "sha256"))
            found |= {text.encode() for text in sums if text.encode() not in name}
        return found

    @cached_property
    def least_bytes(self) -> int:
        """A smaller file has no room for an original."""
        sizes = (
            len(sample.content()) if self.source.shards else os.path.getsize(sample.path)
            for sample in self.marked
        )
        return min(sizes, default=0) // 2
