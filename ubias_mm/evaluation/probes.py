"""The images to put to a suspect. They follow from the key's protocol, not from its assignment.

Stored keys and answers depend on the names and the layout: a change needs a new protocol version.
"""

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
        mark: Covers the whole probe, so it says nothing of the carrier's objects.
    """

    key: Key = field(repr=False)
    name: str
    kind: Kind
    picture: int
    mark: int | None = None

    def image(self) -> np.ndarray:
        protocol = self.key.protocol
        if self.kind is Kind.CONTROL:
            return protocol.controls[self.picture]
        choice, *chances = draws.uniform(self.key.secret, f"probe {self.name}", 3)
        if self.kind is Kind.MARKED and self.mark is not None:
            return protocol.marked_carrier(self.key.embedder, self.picture, self.mark, chances)
        marks = self.subject()
        if self.kind is Kind.SILHOUETTE:
            carrier, marks = protocol.controls[self.picture], self.key.marks_for(marks, choice)
        else:
            carrier = protocol.carriers[self.picture]
        residual = self.key.embedder.residual(carrier, marks, chances)
        return add_residual(protocol.mean_image, residual, 1)

    def subject(self) -> int | np.ndarray:
        """What its answer is about: its mark, or else its true class or (H, W) true mask."""
        if self.mark is not None:
            return self.mark
        truth = self.key.protocol.control_labels[self.picture]
        return truth if self.key.task == "seg" else int(truth)


def plan_probes(key: Key) -> list[Probe]:
    """Every carrier with every mark, decoys included, and the controls, shuffled by their names."""
    protocol, marks = key.protocol, range(key.assignment.num_marks)
    carriers = len(protocol.carriers)
    plan: list[tuple[Kind, int, int | None]] = [
        (Kind.CONTROL, control, None) for control in range(len(protocol.controls))
    ]
    for kind, rounds in ((Kind.MARKED, carriers), (Kind.MEAN_IMAGE, protocol.mean_image_rounds)):
        plan += [(kind, turn % carriers, mark) for turn in range(rounds) for mark in marks]
    numbers = draws.words(key.secret, "probe names", len(plan)).tolist()
    probes = [Probe(key, _name(n), *entry) for n, entry in zip(numbers, plan, strict=True)]
    return sorted(probes, key=lambda probe: probe.name)


def plan_silhouettes(key: Key) -> list[Probe]:
    controls = range(len(key.protocol.controls))
    return [Probe(key, f"silhouette-{control}", Kind.SILHOUETTE, control) for control in controls]


def _name(number: int) -> str:
    return "".join(_NAME_LETTERS[number >> shift & 15] for shift in range(0, 64, 4)) + ".png"
