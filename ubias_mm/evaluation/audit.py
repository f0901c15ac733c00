"""A suspect's answers in the owner's terms, and what each kind of evidence makes of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from ubias_mm.datasets.images import resize
from ubias_mm.evaluation.answers import Answer, Label, Scores, log_odds, probabilities
from ubias_mm.evaluation.class_matching import Matching, match_classes, subject_totals
from ubias_mm.evaluation.pixel_scores import STEPS_A_NAT
from ubias_mm.evaluation.tally import Counts, Tally
from ubias_mm.watermark.assignment import IGNORE, NONE
from ubias_mm.watermark.evidence import Finding, Reply, combine
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.probe import Probe, Role

_CONTROL_BAR = {True: 0.6, False: 0.25}
"""How far from chance to perfect the controls must be answered, by whether they have one class."""

_BEYOND_THE_RUNNER_UP = 1


class Audit:
    """What a suspect's answers say about a key.

    Args:
        tallies: One for each of the probes.
        vocabulary: The suspect's classes, if it states them.
        label_map: The owner's class for each of the suspect's labels.
        licensees: Their copies are tested beside the key's own.

    Attributes:
        findings: By the name of each kind of evidence that was asked about.
    """

    def __init__(
        self,
        key: Key,
        probes: Sequence[Probe],
        tallies: Sequence[Tally],
        vocabulary: Sequence[Label] | None = None,
        label_map: Mapping[Label, int] | None = None,
        licensees: Sequence[str] = (),
    ) -> None:
        self.key, self.vocabulary, self.licensees = key, vocabulary, licensees
        self.counts: dict[Role, Counts] = defaultdict(Counter)
        for probe, (counts, _) in zip(probes, tallies, strict=True):
            self.counts[probe.role].update(counts)
        self.matching: Matching = match_classes(
            key.classes, self.counts[Role.CONTROL], vocabulary, label_map
        )
        self._class_of = cache(self.matching.class_of)
        self._classes_of = cache(lambda labels: np.array(list(map(self._class_of, labels)), int))
        answers = [answer for _, answer in tallies if answer]
        scores = log_odds(answers) if key.multilabel else probabilities(answers)
        self.reads_scores = bool(scores and (key.twins or key.class_marks.protocol.reads_scores))
        rows = scores if scores and self.reads_scores else [None] * len(probes)
        self.reads_scores |= any(answer and answer.pixel_scores for _, answer in tallies)
        self.replies = list(map(self._reply, probes, tallies, rows, strict=True))
        known = self.matching.known_classes(self._labels(*self.counts))
        found = {kind.name: kind.test(key, self.replies, known, licensees) for kind in key.kinds}
        self.findings: dict[str, Finding] = {name: f for name, f in found.items() if f}

    def _reply(self, probe: Probe, tally: Tally, scores: Scores | None) -> Reply:
        counts = Counter[tuple[int, int]]()
        for (subject, label), count in tally.counts.items():
            counts[subject, self._class_of(label)] += count
        if tally.answer and isinstance(tally.answer.label, np.ndarray):
            return Reply(probe, counts, margins=self._pixel_margins(probe, tally.answer))
        abstained = bool(tally.answer and tally.answer.label is None)
        if scores is None:
            return Reply(probe, counts, abstained=abstained)
        labels = scores.labels if isinstance(scores.labels, range) else tuple(scores.labels)
        size = len(self.key.classes) + 1
        if self.key.multilabel:
            odds = np.full(size, -np.inf)  # What is not listed is denied.
            np.maximum.at(odds, self._classes_of(labels), scores.values)
            return Reply(probe, counts, margins=np.where(probe.subject(), odds[:-1], -odds[:-1]))
        shares = np.bincount(self._classes_of(labels) % size, scores.values, size).astype(float)
        shares[NONE] += max(0, 1 - shares.sum())
        return Reply(probe, counts, shares, abstained=abstained)

    def _pixel_margins(self, probe: Probe, answer: Answer) -> np.ndarray:
        truth, classes = np.asarray(probe.subject()), self._classes_of((*range(IGNORE), None))
        if not answer.pixel_scores:
            return np.where(classes[answer.label] == truth, np.inf, -np.inf).astype(np.float16)
        planes = resize(answer.pixel_scores.planes, truth.shape, is_mask=True)
        best, second, lead = planes.transpose(2, 0, 1)
        # A class that came third or lower is at least as far behind as the runner-up.
        behind = lead / STEPS_A_NAT + _BEYOND_THE_RUNNER_UP * (classes[second] != truth)
        return np.where(classes[best] == truth, lead / STEPS_A_NAT, -behind).astype(np.float16)

    @property
    def p_value(self) -> float:
        return combine([finding.p_value for finding in self.findings.values()])

    @property
    def min_p_value(self) -> float:
        """The p-value if every probe of a class that the suspect knows were answered perfectly."""
        return combine([finding.min_p_value for finding in self.findings.values()])

    def mean_class_accuracy(self) -> float | None:
        """How often a mark is answered with its class, on the mean image if the key asks that."""
        marks = self.key.class_marks
        role = Role.MEAN_IMAGE if marks.protocol.mean_image_rounds else Role.MARKED
        votes, totals = marks.votes(self.replies, role)
        if not totals.all():
            return None
        assigned = marks.assignment.group_marks
        return float((votes[assigned, np.arange(len(assigned))[:, None]] / totals[assigned]).mean())

    def pixel_accuracies(self) -> dict[int, float]:
        """For each marked class, the share of its marked silhouettes answered with its group."""
        counts, groups = self.counts[Role.SILHOUETTE], self.key.class_marks.assignment.class_groups
        totals = subject_totals(counts)
        shares = {truth: 0.0 for truth in sorted(totals) if groups[truth] != NONE}
        for (truth, label), count in counts.items():
            answered = self._class_of(label)
            if truth in shares and answered != NONE and groups[answered] == groups[truth]:
                shares[truth] += count / totals[truth]
        return shares

    def unmatched_share(self) -> float:
        tested = self.counts[Role.MARKED] + self.counts[Role.TWIN]
        misses = (n for (_, label), n in tested.items() if self._class_of(label) == NONE)
        return sum(misses) / tested.total()

    def control_accuracy(self) -> tuple[float, float]:
        """The mean accuracy on the controls of the classes that it knows, and the least to pass."""
        recalls = self.matching.recalls(self.counts[Role.CONTROL])
        labels = self._labels(Role.CONTROL)
        known = len(self.matching.known_classes(labels) & recalls.keys())
        if self.matching.inferred:
            # Labels that the controls could not place count too, or any model would pass.
            known = min(len(labels), len(recalls))
        if known < 2:
            known = len(recalls)  # One answer for everything is right on one class of them all.
        chance = 1 / max(known, 2)
        bar = (
            chance + (1 - chance) * _CONTROL_BAR[self.key.task == "cls" and not self.key.multilabel]
        )
        return sum(recalls.values()) / max(known, 2), bar

    def _labels(self, *roles: Role) -> set[Label]:
        if self.vocabulary:
            return set(range(len(self.vocabulary)))
        return {label for role in roles for _, label in self.counts[role]} - {None}
