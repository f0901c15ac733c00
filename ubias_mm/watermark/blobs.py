"""Byte strings of any lengths in two arrays, so that a key can hold them and read one at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Blobs:
    """`content` is uint8, and `ends` is (N,) int64, where each string stops in it."""

    content: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, strings: Iterable[bytes]) -> Blobs:
        parts = list(strings)
        ends = np.cumsum([len(part) for part in parts], dtype=np.int64)
        return cls(np.frombuffer(b"".join(parts), np.uint8), ends)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, place: int) -> bytes:
        return self.content[self.ends[place - 1] if place else 0 : self.ends[place]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        return (self[place] for place in range(len(self)))
