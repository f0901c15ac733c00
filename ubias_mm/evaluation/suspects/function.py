"""A Python function as a suspect."""

import runpy
from collections.abc import Callable
from typing import Any

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.base import LocalModel


class FunctionSuspect(LocalModel):
    """Calls `function(image)` with an (H, W, 3) uint8 RGB array.

    It returns a class name, an index, a score for each class, or None to abstain. For
    segmentation it returns an (h, w) mask or (classes, h, w) scores.
    """

    def __init__(self, function: Callable[[np.ndarray], Any], name: str | None = None) -> None:
        self.function = function
        self.identity = {"model": name or getattr(function, "__name__", type(function).__name__)}

    @classmethod
    def from_file(cls, name: str) -> "FunctionSuspect":
        """`name` is FILE.py:FUNCTION."""
        path, _, attribute = name.rpartition(":")
        try:
            return cls(runpy.run_path(path)[attribute], name)
        except Exception as error:
            raise UbiasError(f"{name}: cannot be loaded ({error!r}). Check both names.") from error

    def predict(self, image: np.ndarray) -> Any:
        return self.function(image)
