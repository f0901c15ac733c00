"""Which classes really hold marks, and whether those could support a verdict."""

import warnings
from collections.abc import Iterable

import numpy as np

from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.errors import UbiasError, UbiasWarning, in_a_line
from ubias_mm.watermark.assignment import NONE, count_assignments
from ubias_mm.watermark.evidence import RELEASE_FLOOR
from ubias_mm.watermark.key import Key


def check_marked_classes(key: Key, source: Source, marked: Iterable[Sample]) -> list[str]:
    """The classes without a marked image. It warns of them, or stops if they are too many."""
    assignment, groups = key.class_marks.assignment, key.class_marks.assignment.class_groups
    # A segmenter's background is meant to stay unmarked.
    bare = set(range(len(groups)) if key.task == "cls" else np.flatnonzero(groups != NONE).tolist())
    bare -= set(key.index.labels[key.changed].tolist())
    for sample in marked:  # The index has only an image's main class.
        if bare:
            bare -= set(sample.labels or np.unique(source.labels(sample)).tolist())
    if not (names := [key.classes[label] for label in sorted(bare)]):
        return names
    held = len(set(np.delete(groups, list(bare)).tolist()) - {NONE})
    count = count_assignments(assignment.num_marks, held, assignment.marks_per_group)
    count = count if key.class_marks.in_use else 1
    twins_suffice = key.twins and key.twins.possibilities >= RELEASE_FLOOR
    if count < RELEASE_FLOOR and not twins_suffice and not key.why_not_for_release:
        raise UbiasError(
            f"{source.root or 'The dataset'}: these classes have no marked image: "
            f"{in_a_line(names)}. The others allow {count:,} assignments, and a verdict needs "
            f"{RELEASE_FLOOR:,}. Fit a key with a higher --rate or a lower --psnr and --ssim, "
            "give those classes images that can be marked, or remove them."
        )
    warnings.warn(
        f"These classes have no marked image, so a model trained only on them cannot be caught: "
        f"{in_a_line(names)}.",
        UbiasWarning,
        stacklevel=1,
    )
    return names
