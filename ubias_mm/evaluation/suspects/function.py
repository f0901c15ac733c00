"""A Python function as a suspect."""

import runpy
from collections.abc import Callable
from typing import Any

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.base import Query, file_sha256
from ubias_mm.evaluation.suspects.local_model import LocalModel, Prepared


class FunctionSuspect(LocalModel):
    """Calls `function(image)` with an (H, W, 3) uint8 RGB array.

    docs/suspects.md lists what it may return.
    """

    def __init__(self, function: Callable[[np.ndarray], Any], name: str | None = None) -> None:
        self.function = function
        self.identity = {"model": name or getattr(function, "__name__", type(function).__name__)}

    @classmethod
    def from_file(cls, name: str) -> FunctionSuspect:
        """`name` is FILE.py:FUNCTION."""
        path, _, attribute = name.rpartition(":")
        try:
            suspect = cls(runpy.run_path(path)[attribute], name)
        except Exception as error:
            raise UbiasError(f"{name}: cannot be loaded ({error!r}). Check both names.") from error
        suspect.identity["model SHA-256"] = file_sha256(path)
        return suspect

    def batch_size(self, shape: tuple[int, int]) -> int:
        return 1

    def prepare(self, query: Query) -> Prepared:
        image = query.image().copy()
        return image, (image.shape[0], image.shape[1])

    def predict(self, inputs: list[Any]) -> list[Any]:
        return [self.function(image) for image in inputs]
