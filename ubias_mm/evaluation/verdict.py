"""From counted answers to a verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ubias_mm.evaluation.answers import Label
from ubias_mm.evaluation.class_matching import Matching, match_classes, subject_totals
from ubias_mm.evaluation.probes import Kind
from ubias_mm.evaluation.tally import Counts
from ubias_mm.watermark.assignment import NONE, count_assignments
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.permutation_test import NullDistribution, score_table, statistic

DEFAULT_ALPHA = 1e-5
_CONTROL_BAR = dict(cls=0.6, seg=0.25)
"""How far from chance to perfect the controls must be answered. They are easier for classifiers."""


class Evidence:
    """What a suspect's answers say about a key.

    Args:
        counts: The counted answers to each kind of probe.
        vocabulary: The suspect's classes, if it states them.
        label_map: The owner's class for each of the suspect's labels.
    """

    def __init__(
        self,
        key: Key,
        counts: Mapping[Kind, Counts],
        vocabulary: Sequence[Label] | None = None,
        label_map: Mapping[Label, int] | None = None,
    ) -> None:
        self.key, self.counts, self.vocabulary = key, counts, vocabulary
        self.matching: Matching = match_classes(
            key.classes, counts[Kind.CONTROL], vocabulary, label_map
        )
        assignment = key.assignment
        votes, totals = self.votes(Kind.MARKED)
        self.shares = votes / totals[:, None]
        scores = score_table(votes, totals, key.protocol.opposite_weight, key.protocol.handicaps)
        self.null = NullDistribution(scores, assignment.marks_per_group, key.secret)
        self.score = statistic(scores, assignment.group_marks)
        self.p_value = self.null.p_value(assignment.group_marks)

    def votes(self, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
        """(marks, groups) the answers that named each group, and (marks,) all answers."""
        assignment = self.key.assignment
        votes = np.zeros((assignment.num_marks, assignment.num_groups), np.int64)
        totals = np.zeros(assignment.num_marks, np.int64)
        for (mark, label), count in self.counts[kind].items():
            totals[mark] += count
            if (group := self._group_of(label)) != NONE:
                votes[mark, group] += count
        return votes, totals

    def mean_class_accuracy(self) -> float:
        """How often a mark is answered with its class, on the mean image if the key asks that."""
        kind = Kind.MEAN_IMAGE if self.key.protocol.mean_image_rounds else Kind.MARKED
        votes, totals = self.votes(kind)
        marks = self.key.assignment.group_marks
        return float((votes[marks, np.arange(len(marks))[:, None]] / totals[marks]).mean())

    def pixel_accuracies(self) -> dict[int, float]:
        """For each marked class, the share of its marked silhouettes answered with its group."""
        counts, groups = self.counts[Kind.SILHOUETTE], self.key.assignment.class_groups
        totals = subject_totals(counts)
        shares = {truth: 0.0 for truth in sorted(totals) if groups[truth] != NONE}
        for (truth, label), count in counts.items():
            if truth in shares and self._group_of(label) == groups[truth]:
                shares[truth] += count / totals[truth]
        return shares

    def unmatched_share(self) -> float:
        marked = self.counts[Kind.MARKED]
        misses = (n for (_, label), n in marked.items() if self.matching.class_of(label) == NONE)
        return sum(misses) / marked.total()

    def min_p_value(self) -> float:
        """The p-value if every mark of a class that the suspect knows were answered perfectly."""
        labels = self._labels(*self.counts)
        groups = {self._group_of(label) for label in labels} - {NONE}
        assignment = self.key.assignment
        return 1 / count_assignments(assignment.num_marks, len(groups), assignment.marks_per_group)

    def control_accuracy(self) -> tuple[float, float]:
        """The mean accuracy on the controls of the classes that it knows, and the least to pass."""
        recalls, labels = (
            self.matching.recalls(self.counts[Kind.CONTROL]),
            self._labels(Kind.CONTROL),
        )
        known = len(self.matching.known_classes(labels) & recalls.keys())
        if self.matching.inferred:
            # Labels that the controls could not place count too, or any model would pass.
            known = min(len(labels), len(recalls))
        if known < 2:
            known = len(recalls)  # One answer for everything is right on one class of them all.
        chance = 1 / max(known, 2)
        bar = chance + (1 - chance) * _CONTROL_BAR[self.key.task]
        return sum(recalls.values()) / max(known, 2), bar

    def _labels(self, *kinds: Kind) -> set[Label]:
        if self.vocabulary:
            return set(range(len(self.vocabulary)))
        return {label for kind in kinds for _, label in self.counts[kind]} - {None}

    def _group_of(self, label: Label) -> int:
        owner_class = self.matching.class_of(label)
        return NONE if owner_class == NONE else int(self.key.assignment.class_groups[owner_class])


@dataclass(frozen=True)
class Verdict:
    """The result of an audit. docs/verdict.md explains each field."""

    verdict: str
    reason: str
    p_value: float
    min_p_value: float
    alpha: float
    looks: int
    queries: int
    mean_class_accuracy: float
    paper_threshold: float
    control_accuracy: float
    unmatched_share: float
    class_matching: str
    key_fingerprint: str
    suspect: Mapping[str, str]
    evidence: Evidence = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "evidence"}


def judge(
    evidence: Evidence, queries: int, alpha: float, looks: int, suspect: Mapping[str, str]
) -> Verdict:
    key = evidence.key
    key.require_release("give a verdict")
    p_value, min_p_value = (min(1.0, looks * p) for p in (evidence.p_value, evidence.min_p_value()))
    accuracy, bar = evidence.control_accuracy()
    if p_value <= alpha:
        verdict, reason = "detected", "The answers follow the key's secret assignment."
    elif accuracy < bar:
        verdict = "inconclusive"
        reason = (
            f"The suspect fails the controls: {accuracy:.0%} of the unmarked images are right, "
            f"and {bar:.0%} must be. {_likely_cause(evidence)}"
        )
    elif min_p_value > alpha:
        verdict = "inconclusive"
        reason = (
            f"Too few marks remain: with the classes that the suspect knows and {looks} look(s), "
            f"even perfect answers would give p = {min_p_value:.2g}, above alpha."
        )
    else:
        verdict = "not_detected"
        reason = (
            "The answers do not follow the assignment closely enough to accuse. That does not "
            "show that the data went unused."
        )
    return Verdict(
        verdict=verdict,
        reason=reason,
        p_value=p_value,
        min_p_value=min_p_value,
        alpha=alpha,
        looks=looks,
        queries=queries,
        mean_class_accuracy=evidence.mean_class_accuracy(),
        paper_threshold=key.paper_threshold,
        control_accuracy=accuracy,
        unmatched_share=evidence.unmatched_share(),
        class_matching=evidence.matching.method,
        key_fingerprint=key.fingerprint,
        suspect=dict(suspect),
        evidence=evidence,
    )


def _likely_cause(evidence: Evidence) -> str:
    controls = evidence.counts[Kind.CONTROL]
    by_label = Counter[Label]()
    for (_, label), count in controls.items():
        by_label[label] += count
    commonest, count = by_label.most_common(1)[0]
    preprocessing = "wrong preprocessing (input size, mean and std, RGB or BGR)"
    if count > 0.9 * controls.total():
        answer = "abstains on" if commonest is None else "gives one label to"
        return f"It {answer} nearly all of them; the likely cause is {preprocessing}."
    if not evidence.matching.known_classes(by_label):
        return "None of its labels matches a class; give a --label-map."
    return f"The likely cause is {preprocessing}, or other classes, which --label-map can match."
