"""Unmarked images, which show that a suspect is being asked rightly."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ubias_mm.watermark import draws
from ubias_mm.watermark.probe import Probe, Role, probe_name

if TYPE_CHECKING:
    from ubias_mm.watermark.key import Key


class ControlProbe(Probe):
    def image(self) -> np.ndarray:
        return self.key.controls.images[self.picture]

    def subject(self) -> int | np.ndarray:
        truth = self.key.controls.labels[self.picture]
        return truth if self.key.task == "seg" else int(truth)


@dataclass(frozen=True, eq=False, repr=False)
class Controls:
    """(N, H, W, 3) `images`, with (N,) classes or (N, H, W) masks as their `labels`."""

    images: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of a typical image, unless those are large."""
        return self.images.shape[1], self.images.shape[2]

    def probes(self, key: Key) -> list[Probe]:
        words = draws.words(key.secret, "probe names", len(self)).tolist()
        return [ControlProbe(key, probe_name(w), Role.CONTROL, n) for n, w in enumerate(words)]
