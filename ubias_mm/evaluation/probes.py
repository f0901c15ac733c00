"""The images to put to a suspect. They follow from the key's protocol, not from its assignment.

Stored keys and answers depend on the names and the layout: a change needs a new protocol version.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from ubias_mm.watermark import draws
from ubias_mm.watermark.embedding import add_residual
from ubias_mm.watermark.key import Key

_NAME_LETTERS = "bcdfghjklmnpqrst"  # No digits or words, so a spreadsheet leaves the names alone.


class Kind(Enum):
    MARKED = auto()  # A carrier with amplified marks: the test.
    MEAN_IMAGE = auto()  # The mean image with a carrier's residual: the paper's mAcc.
    CONTROL = auto()
    SILHOUETTE = auto()  # The paper's mPixelAcc. These show the assignment, so they stay private.


@dataclass(frozen=True, eq=False)
class Probe:
    """One question.

    Attributes:
        picture: Which of the protocol's carriers or controls it is made from.
        marks: The mark in each region of the grid.
    """

    key: Key = field(repr=False)
    name: str
    kind: Kind
    picture: int
    marks: tuple[int, ...] = ()

    def image(self) -> np.ndarray:
        protocol = self.key.protocol
        if self.kind is Kind.CONTROL:
            return protocol.controls[self.picture]
        choice, *offset = draws.uniform(self.key.secret, f"probe {self.name}", 3)
        marks = self.subjects()
        if self.kind is Kind.SILHOUETTE:
            carrier, marks = protocol.controls[self.picture], self.key.marks_for(marks, choice)
        else:
            carrier = protocol.carriers[self.picture]
        residual = self.key.embedder.residual(carrier, marks, offset)
        if self.kind is not Kind.MARKED:
            return add_residual(protocol.mean_image, residual, 1)
        amplification = protocol.amplifications[self.picture % len(protocol.amplifications)]
        return add_residual(carrier, residual, amplification)

    def subjects(self) -> int | np.ndarray:
        """What its answer is about: a mark or a true class, or an (H, W) map of either."""
        protocol = self.key.protocol
        if not self.marks:
            truth = protocol.control_labels[self.picture]
            return truth if self.key.task == "seg" else int(truth)
        if self.key.task == "cls":
            return self.marks[0]
        rows, columns = (
            np.arange(side) * parts // side
            for side, parts in zip(protocol.mean_image.shape, protocol.grid, strict=False)
        )
        return np.array(self.marks, np.int16).reshape(protocol.grid)[np.ix_(rows, columns)]


def plan_probes(key: Key) -> list[Probe]:
    """Every carrier with every mark, decoys included, and the controls, shuffled by their names."""
    protocol, num_marks = key.protocol, key.assignment.num_marks
    regions, carriers = math.prod(protocol.grid), len(protocol.carriers)
    plan = [(Kind.CONTROL, control, ()) for control in range(len(protocol.controls))]
    for kind, rounds in ((Kind.MARKED, carriers), (Kind.MEAN_IMAGE, protocol.mean_image_rounds)):
        for turn in range(rounds):
            order = draws.permutation(key.secret, f"layout {kind.name} {turn}", num_marks)
            plan += [(kind, turn % carriers, tuple(m)) for m in order.reshape(-1, regions).tolist()]
    numbers = draws.words(key.secret, "probe names", len(plan)).tolist()
    probes = [Probe(key, _name(n), *entry) for n, entry in zip(numbers, plan, strict=True)]
    return sorted(probes, key=lambda probe: probe.name)


def plan_silhouettes(key: Key) -> list[Probe]:
    controls = range(len(key.protocol.controls))
    return [Probe(key, f"silhouette-{control}", Kind.SILHOUETTE, control) for control in controls]


def _name(number: int) -> str:
    return "".join(_NAME_LETTERS[number >> shift & 15] for shift in range(0, 64, 4)) + ".png"
