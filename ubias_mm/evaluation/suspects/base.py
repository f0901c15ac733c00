"""The one interface through which `verify` meets a suspect."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.probes import Probe
from ubias_mm.evaluation.tally import Answer, Label


class Suspect(ABC):
    """Something that labels images. Scores, if it has any, are never read.

    Attributes:
        identity: What it is, for the report. No credentials.
        classes: Its class names, or a range, in its own order. None if it does not say.
    """

    identity: dict[str, str]
    classes: Sequence[Label] | None = None

    @abstractmethod
    def answers(self, probes: Sequence[Probe]) -> Iterator[Answer]:
        """One answer for each probe, in order."""


class LocalModel(Suspect):
    """A model that runs here, one image at a time."""

    @abstractmethod
    def predict(self, image: np.ndarray) -> Any:
        """Anything that `read_output` takes, for an (H, W, 3) uint8 RGB image."""

    def answers(self, probes: Sequence[Probe]) -> Iterator[Answer]:
        for probe in probes:
            try:
                with torch.no_grad():
                    output = self.predict(probe.image().copy())
                answer, outputs = read_output(output, probe.key.task)
            except Exception as error:
                raise UbiasError(
                    f"{self.identity['model']} failed on a probe ({error}). Check that it is a "
                    "model for the key's task, and its input size (--size)."
                ) from error
            if outputs and self.classes is None:
                self.classes = range(outputs)
            yield answer


@dataclass(frozen=True)
class Preprocessing:
    """How a model's input is prepared, where that differs from what the model states.

    Attributes:
        size: The input's side, or its height and width.
        mean: Subtracted from values in [0, 1]: one number, or one a channel.
        std: They are then divided by this.
        bgr: The model takes blue first.
    """

    size: Sequence[int] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    bgr: bool = False

    def __post_init__(self) -> None:
        if self.size is not None and (len(self.size) not in (1, 2) or min(self.size) < 1):
            raise UbiasError("--size takes one positive number, or a height and a width.")
        if any(
            values is not None and len(values) not in (1, 3) for values in (self.mean, self.std)
        ):
            raise UbiasError(
                "--mean and --std each take one number, or one for each of 3 channels."
            )
        if self.std is not None and min(self.std) <= 0:
            raise UbiasError("--std must be positive.")

    @property
    def shape(self) -> tuple[int, int] | None:
        return None if self.size is None else (self.size[0], self.size[-1])

    def ordered(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(image[..., ::-1]) if self.bgr else image


def read_output(output: Any, task: str) -> tuple[Answer, int | None]:
    """The answer in a model's output, and the number of classes if the output is scores."""
    if output is None or isinstance(output, str):
        return output, None
    if isinstance(output, torch.Tensor):
        output = (output.float() if output.is_floating_point() else output).detach().cpu()
    values = np.asarray(output)
    dimensions = 0 if task == "cls" else 2
    while values.ndim > dimensions and len(values) == 1:
        values = values[0]
    if values.dtype.kind == "U" and values.ndim == 0:
        return str(values), None
    if values.ndim == dimensions + 1 and values.dtype.kind == "f":
        if np.isnan(values).any():
            raise ValueError("its scores are NaN")
        labels, outputs = values.argmax(axis=0), len(values)
    elif values.ndim == dimensions and values.dtype.kind in "biuf" and not (values % 1).any():
        labels, outputs = values, None
    else:
        raise ValueError(
            f"its output, {values.dtype} of shape {values.shape}, is neither labels nor a score "
            "for each class"
        )
    return (int(labels) if task == "cls" else np.asarray(labels, np.int64)), outputs


def file_sha256(path: str | Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UbiasError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
