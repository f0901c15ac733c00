"""How strongly each image may carry its class's mark."""

from dataclasses import replace
from functools import partial

import numpy as np

from ubias_mm.datasets.images import ImageFile, enough_memory
from ubias_mm.datasets.reencode import as_reopened, released_digest
from ubias_mm.datasets.survey import Survey
from ubias_mm.engine.selection import fill_quotas, require_half
from ubias_mm.ranks import shared_map
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import WEAKEST

_WEAKEST_ON_SEGMENTS = 0.15  # Their full strength is meant for an image that is mostly background.


def with_strengths(key: Key, survey: Survey, queues: list[np.ndarray], wanted: np.ndarray) -> Key:
    """`key` with class marks on the `wanted` first images of each queue that keep the budget."""
    source, strengths = survey.source, key.class_marks.strengths.copy()
    released: list[int] = []

    def calibrate(row: int) -> tuple[float, int]:
        sample = source.samples[row]
        with enough_memory(sample.path):
            file = sample.read(decoded_before=True)
            strength, marked = mark_within_budget(key, file, row, source.labels(sample))
            return strength, released_digest(file, marked) if strength else 0

    def attempt(rows: list[int]) -> list[int]:
        rows = sorted(rows)  # A parquet file is read quickest in order.
        found = shared_map(calibrate, rows, "Fitting the budget")
        strengths[rows] = [strength for strength, _ in found]
        released.extend(digest for strength, digest in found if strength)
        return [row for row in rows if strengths[row]]

    require_half(fill_quotas(queues, wanted, attempt), wanted.sum(), "a mark", survey, key.budget)
    return replace(
        key,
        class_marks=replace(key.class_marks, strengths=strengths),
        index=key.index.with_released(np.array(released, np.uint64)),
    )


def mark_within_budget(
    key: Key, file: ImageFile, row: int, labels: int | np.ndarray
) -> tuple[float, np.ndarray]:
    """`Budget.mark`, for the file as it would be reopened."""
    residual = key.class_marks.residual(key, file.pixels, row, labels)
    weakest = _WEAKEST_ON_SEGMENTS if key.task == "seg" else WEAKEST
    return key.budget.mark(file.pixels, residual, partial(as_reopened, file), weakest=weakest)
