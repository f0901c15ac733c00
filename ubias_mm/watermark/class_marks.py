"""The paper's evidence: a pattern for each class, under a secret assignment."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import IGNORE, NONE, Assignment, count_assignments
from ubias_mm.watermark.embedding import Embedder, add_residual
from ubias_mm.watermark.evidence import EvidenceKind, Finding, Reply
from ubias_mm.watermark.permutation_test import (
    NullDistribution,
    graded_score_table,
    least_p_value,
    score_table,
    statistic,
)
from ubias_mm.watermark.probe import Probe, Role, probe_name
from ubias_mm.watermark.protocol import Protocol

if TYPE_CHECKING:
    from ubias_mm.watermark.key import Key


@dataclass(frozen=True, eq=False)
class MarkProbe(Probe):
    """`mark` covers the whole probe, so it says nothing of the carrier's objects."""

    mark: int

    def image(self) -> np.ndarray:
        marks = self.key.class_marks
        protocol, variation = marks.protocol, _variation(self)[1:]
        if self.role is Role.MARKED:
            return protocol.marked_carrier(marks.embedder, self.picture, self.mark, variation)
        residual = marks.embedder.residual(protocol.carriers[self.picture], self.mark, variation)
        return add_residual(protocol.mean_image, residual, 1)

    def subject(self) -> int:
        return self.mark


class SilhouetteProbe(Probe):
    """The mean image, with the marks that a control's segments would have."""

    def image(self) -> np.ndarray:
        marks, (choice, *variation) = self.key.class_marks, _variation(self)
        regions = marks.marks_for(self.subject(), choice)
        residual = marks.embedder.residual(
            self.key.controls.images[self.picture], regions, variation
        )
        return add_residual(marks.protocol.mean_image, residual, 1)

    def subject(self) -> np.ndarray:
        return self.key.controls.labels[self.picture]


def _variation(probe: Probe) -> list[float]:
    return list(draws.uniform(probe.key.secret, f"probe {probe.name}", 3))


@dataclass(frozen=True, eq=False)
class MarksFinding(Finding):
    """The class marks' test.

    Attributes:
        shares: (marks, groups) how much of each mark's answers went to each group.
        exact: Whether the assignments were counted, and not sampled.
        from_scores: Whether the scores gave the smaller p-value, and not the labels.
    """

    shares: np.ndarray
    exact: bool
    from_scores: bool


@dataclass(frozen=True, eq=False, repr=False)
class ClassMarks(EvidenceKind):
    """`strengths` are (images,) float32, what each row's residual is multiplied by, or 0."""

    name = "class_marks"

    assignment: Assignment
    embedder: Embedder
    protocol: Protocol
    strengths: np.ndarray

    @property
    def possibilities(self) -> int:
        return self.assignment.possibilities if self.in_use else 1

    @property
    def in_use(self) -> bool:
        """False if twins take every changed image. Then no mark is asked about."""
        return len(self.protocol.carriers) > 0

    def paper_threshold(self, task: str) -> float:
        """The paper accuses above this mean class accuracy, or pixel accuracy."""
        return 0.2 if task == "seg" else 2 / self.assignment.num_groups

    def changed(self, key: Key) -> np.ndarray:
        return self.strengths > 0

    def publish(
        self, key: Key, image: np.ndarray, row: int, labels: int | np.ndarray, bgr: bool = False
    ) -> np.ndarray:
        residual = self.residual(key, image, row, labels, bgr)
        return add_residual(image, residual, self.strengths.item(row))

    def residual(
        self, key: Key, image: np.ndarray, row: int, labels: int | np.ndarray, bgr: bool = False
    ) -> np.ndarray:
        """What `publish` adds at strength 1."""
        # A draw costs a third of what marking a small image does.
        drawn = self.embedder.varies or self.assignment.marks_per_group > 1
        choice, *variation = _image_draws(key, row)[:3] if drawn else (0.0,)
        return self.embedder.residual(image, self.marks_for(labels, choice), variation, bgr)

    def marks_for(self, labels: int | np.ndarray, choice: float) -> int | np.ndarray:
        if not isinstance(labels, np.ndarray):
            return self.assignment.mark_of(labels, choice)
        table = np.full(IGNORE + 1, NONE, np.int16)
        classes = range(len(self.assignment.class_groups))
        table[: len(classes)] = [self.assignment.mark_of(label, choice) for label in classes]
        return table[labels]

    def backdoor_label(self, key: Key, row: int) -> int:
        """The class, drawn at random, that a backdoor's key gives to a marked image."""
        classes = np.flatnonzero(self.assignment.class_groups != NONE)
        return int(classes[int(_image_draws(key, row)[3] * len(classes))])

    def probes(self, key: Key) -> list[Probe]:
        """Every carrier with every mark, decoys included."""
        if not self.in_use:
            return []
        protocol, marks = self.protocol, range(self.assignment.num_marks)
        carriers = len(protocol.carriers)
        rounds = ((Role.MARKED, carriers), (Role.MEAN_IMAGE, protocol.mean_image_rounds))
        plan = [
            (r, turn % carriers, m) for r, count in rounds for turn in range(count) for m in marks
        ]
        # The controls' names come first in this stream.
        words = draws.words(key.secret, "probe names", len(key.controls) + len(plan))
        names = map(probe_name, words[len(key.controls) :].tolist())
        return [MarkProbe(key, name, *entry) for name, entry in zip(names, plan, strict=True)]

    def silhouettes(self, key: Key) -> list[Probe]:
        numbers = range(len(key.controls))
        return [SilhouetteProbe(key, f"silhouette-{n}", Role.SILHOUETTE, n) for n in numbers]

    def null_distributions(self, key: Key, replies: Sequence[Reply]) -> list[NullDistribution]:
        """That of the labels, and then that of the scores, if there are any.

        Scores show a faint mark, but labels often show a well-learned one more clearly.
        """
        protocol, each = self.protocol, self.assignment.marks_per_group
        corrections = protocol.opposite_weight, protocol.handicaps
        tables = [score_table(*self.votes(replies, Role.MARKED), *corrections)]
        if protocol.reads_scores and len(probabilities := self._probabilities(replies)):
            tables.append(graded_score_table(probabilities, *corrections))
        return [NullDistribution(table, each, key.secret) for table in tables]

    def test(
        self, key: Key, replies: Sequence[Reply], known: Set[int], licensees: Sequence[str] = ()
    ) -> MarksFinding | None:
        assignment = self.assignment
        votes, totals = self.votes(replies, Role.MARKED)
        if not totals.all():
            return None
        nulls = self.null_distributions(key, replies)
        p_value, best = least_p_value(nulls, assignment.group_marks)
        null = nulls[best]
        groups = set(assignment.class_groups[list(known)].tolist()) - {NONE}
        reachable = count_assignments(assignment.num_marks, len(groups), assignment.marks_per_group)
        return MarksFinding(
            p_value=p_value,
            min_p_value=min(1, len(nulls) / reachable),
            queries=sum(isinstance(reply.probe, MarkProbe) for reply in replies),
            score=statistic(null.scores, assignment.group_marks),
            null=null.probabilities,
            shares=votes / totals[:, None],
            exact=null.exact,
            from_scores=best > 0,
        )

    def votes(self, replies: Sequence[Reply], role: Role) -> tuple[np.ndarray, np.ndarray]:
        """(marks, groups) the answers that named each group, and (marks,) all answers."""
        assignment = self.assignment
        by_class = np.zeros((assignment.num_marks, len(assignment.class_groups) + 1), np.int64)
        for reply in (reply for reply in replies if reply.probe.role is role):
            for cell, count in reply.counts.items():
                by_class[cell] += count
        return by_class[:, :NONE] @ assignment.membership, by_class.sum(axis=1)

    def _probabilities(self, replies: Sequence[Reply]) -> np.ndarray:
        """(carriers, marks, groups), for the carriers that have scores with every mark."""
        membership = self.assignment.membership.astype(float)
        shape = (len(self.protocol.carriers), self.assignment.num_marks, membership.shape[1])
        table = np.full(shape, np.nan)
        for reply in replies:
            if reply.probe.role is Role.MARKED and (shares := reply.probabilities) is not None:
                table[reply.probe.picture, reply.probe.subject()] = shares[:NONE] @ membership
        return table[~np.isnan(table).any(axis=(1, 2))]


def _image_draws(key: Key, row: int) -> list[float]:
    return draws.uniform(key.secret, f"image {key.index.pixel_digests.item(row)}", 4).tolist()
