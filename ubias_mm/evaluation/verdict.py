"""From an audit to a verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ubias_mm.evaluation.answers import Label
from ubias_mm.evaluation.audit import Audit
from ubias_mm.watermark.copies import named, whose_copies
from ubias_mm.watermark.probe import Role
from ubias_mm.watermark.twins import TwinsFinding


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
    answers: str
    evidence: Mapping[str, Mapping[str, float]]
    mean_class_accuracy: float | None
    paper_threshold: float
    control_accuracy: float
    unmatched_share: float
    class_matching: str
    key_fingerprint: str
    suspect: Mapping[str, str]
    licensees: Mapping[str, float]
    named: Sequence[str]
    audit: Audit = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        absent = ("audit",) if self.licensees else ("audit", "licensees", "named")
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in absent}


def judge(audit: Audit, alpha: float, looks: int, suspect: Mapping[str, str]) -> Verdict:
    key = audit.key
    key.require_release("give a verdict")
    p_value, min_p_value = (min(1.0, looks * p) for p in (audit.p_value, audit.min_p_value))
    accuracy, bar = audit.control_accuracy()
    twins = audit.findings.get("twins")
    own = twins.licensees if isinstance(twins, TwinsFinding) else dict.fromkeys(audit.licensees, 1)
    licensees = {name: min(1.0, looks * p) for name, p in own.items()}
    leakers = named(licensees, p_value, alpha)
    if p_value <= alpha:
        verdict, reason = "detected", "The answers follow the key's secret draws."
        if leakers:
            reason += f" The model trained on {whose_copies(leakers)}."
        elif licensees:
            reason += " The model trained on the dataset, but no licensee's copy is proved."
    elif accuracy < bar:
        verdict = "inconclusive"
        reason = (
            f"The suspect fails the controls: {accuracy:.0%} of the unmarked images are right, "
            f"and {bar:.0%} must be. {_likely_cause(audit)}"
        )
    elif min_p_value > alpha:
        verdict = "inconclusive"
        reason = (
            f"Too little evidence remains: with these queries, the classes that the suspect knows "
            f"and {looks} look(s), even perfect answers would give p = {min_p_value:.2g}, above "
            "alpha."
        )
    else:
        verdict = "not_detected"
        reason = (
            "The answers do not follow the secret draws closely enough to accuse. That does not "
            "show that the data went unused."
        )
    return Verdict(
        verdict=verdict,
        reason=reason,
        p_value=p_value,
        min_p_value=min_p_value,
        alpha=alpha,
        looks=looks,
        queries=len(audit.replies),
        answers="scores" if audit.reads_scores else "masks" if key.task == "seg" else "labels",
        evidence={kind.name: _evidence(audit, kind.name) for kind in key.kinds},
        mean_class_accuracy=audit.mean_class_accuracy(),
        paper_threshold=key.class_marks.paper_threshold(key.task),
        control_accuracy=accuracy,
        unmatched_share=audit.unmatched_share(),
        class_matching=audit.matching.method,
        key_fingerprint=key.fingerprint,
        suspect=dict(suspect),
        licensees=licensees,
        named=leakers,
        audit=audit,
    )


def _evidence(audit: Audit, name: str) -> dict[str, float]:
    found = audit.findings.get(name)
    return dict(p_value=found.p_value if found else 1.0, queries=found.queries if found else 0)


def _likely_cause(audit: Audit) -> str:
    controls = audit.counts[Role.CONTROL]
    by_label = Counter[Label]()
    for (_, label), count in controls.items():
        by_label[label] += count
    commonest, count = by_label.most_common(1)[0]
    preprocessing = "wrong preprocessing (input size, mean and std, RGB or BGR)"
    if count > 0.9 * controls.total():
        answer = "abstains on" if commonest is None else "gives one label to"
        return f"It {answer} nearly all of them; the likely cause is {preprocessing}."
    if not audit.matching.known_classes(by_label):
        return "None of its labels matches a class; give a --label-map."
    return f"The likely cause is {preprocessing}, or other classes, which --label-map can match."
