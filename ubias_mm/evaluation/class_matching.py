"""Which of the owner's classes each of a suspect's labels means.

Only names, a map given beforehand and the controls are used. Answers to marked probes never
come here: a matching fitted to them would make any model look guilty.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from ubias_mm.datasets.folding import folded
from ubias_mm.evaluation.answers import Label
from ubias_mm.evaluation.tally import Counts
from ubias_mm.watermark.assignment import NONE

_LEAST_RECALL_TO_INFER = 0.4
_NEARLY_AS_GOOD = 0.75
"""A stated order stands unless the controls favour another by more than noise would."""


def plain(name: object) -> str:
    """Without the differences that come from file systems and spreadsheets."""
    return _plain(str(name))


@lru_cache(maxsize=2**16)
def _plain(name: str) -> str:
    text = name.encode(errors="backslashreplace").decode()  # As saved answers spell a surrogate.
    return " ".join(folded(text).replace("_", " ").split())


def names_to_classes(classes: Sequence[str]) -> dict[Label, int]:
    """Exact names, and their plain forms where those are unambiguous."""
    repeats = Counter(plain(name) for name in classes)
    lookup: dict[Label, int] = {
        plain(n): i for i, n in enumerate(classes) if repeats[plain(n)] == 1
    }
    for form in ("NFC", "NFD"):  # For names that differ only in case.
        lookup |= {unicodedata.normalize(form, name): i for i, name in enumerate(classes)}
    return lookup | {name: index for index, name in enumerate(classes)}


@dataclass(frozen=True)
class Matching:
    """`table` holds indices and names. `names` turns a suspect's indices into its names."""

    method: str
    table: Mapping[Label, int]
    names: Sequence[Label] = ()
    inferred: bool = False

    def class_of(self, label: Label) -> int:
        forms = [label]
        if isinstance(label, int) and 0 <= label < len(self.names):
            forms.append(self.names[label])
        forms += [plain(form) for form in forms if isinstance(form, str)]
        return next((self.table[form] for form in forms if form in self.table), NONE)

    def known_classes(self, labels: Iterable[Label]) -> set[int]:
        return {self.class_of(label) for label in labels} - {NONE}

    def recalls(self, controls: Counts) -> dict[int, float]:
        """For each class among the controls, the share that was answered rightly."""
        right: Counter[int] = Counter()
        for (truth, label), count in controls.items():
            right[truth] += count * (self.class_of(label) == truth)
        return {truth: right[truth] / total for truth, total in subject_totals(controls).items()}


def subject_totals(counts: Counts) -> Counter[int]:
    totals: Counter[int] = Counter()
    for (subject, _), count in counts.items():
        totals[subject] += count
    return totals


def match_classes(
    classes: Sequence[str],
    controls: Counts,
    vocabulary: Sequence[Label] | None = None,
    label_map: Mapping[Label, int] | None = None,
) -> Matching:
    """Settle the matching.

    Args:
        classes: The owner's names.
        controls: The answers to the controls.
        vocabulary: The suspect's classes in its own order, if it states them.
        label_map: The owner's class for each of the suspect's labels.
    """
    names, table = vocabulary or (), names_to_classes(classes)
    if label_map is not None:
        return Matching("by the label map", {**table, **label_map}, names)
    by_name = Matching("by name", table, names)
    answered = {label for _, label in controls}
    if by_name.known_classes(names) or any(isinstance(label, str) for label in answered):
        known = by_name.known_classes([*names, *answered])
        rest = _infer(controls, lambda c, label: c not in known and by_name.class_of(label) == NONE)
        if not rest:
            return by_name
        method = "by name and from the controls" if known else "from the controls"
        return Matching(method, table | rest, names, inferred=not known)

    natural = sorted(range(len(classes)), key=lambda index: _natural_order(classes[index]))

    def merit(matching: Matching) -> float:
        return sum(matching.recalls(controls).values())

    stated = max(
        Matching("by index", table | {index: index for index in range(len(classes))}),
        Matching("by index, in natural sort order", table | dict(enumerate(natural))),
        key=merit,
    )
    inferred = Matching("from the controls", _infer(controls, lambda *_: True), inferred=True)
    return stated if merit(stated) >= _NEARLY_AS_GOOD * merit(inferred) else inferred


def _infer(controls: Counts, is_free: Callable[[int, Label], bool]) -> dict[Label, int]:
    """The one-to-one pairing of labels and classes that the controls support best."""
    totals = subject_totals(controls)
    recalls = {
        (truth, label): count / totals[truth]
        for (truth, label), count in controls.items()
        if label is not None and count > 1 and is_free(truth, label)
        if count >= _LEAST_RECALL_TO_INFER * totals[truth]
    }
    truths = sorted({truth for truth, _ in recalls})
    labels = sorted({label for _, label in recalls}, key=repr)
    table = np.array([[recalls.get((t, label), 0) for label in labels] for t in truths], ndmin=2)
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return {labels[column]: truths[row] for row, column in pairs if table[row, column]}


def _natural_order(name: str) -> list[int | str]:
    """timm's order for class folders: 1, 2, 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())]
