"""Choosing the carriers and controls that a key holds. The assignment is not drawn yet."""

import math
from collections.abc import Mapping
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.images import cover, scaled_shape
from ubias_mm.datasets.survey import Survey
from ubias_mm.engine.selection import queues_by_class
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.protocol import Protocol

_MEAN_IMAGE_SAMPLE = 2000


def settle_protocol(
    settings: Mapping[str, Any],
    num_marks: int,
    survey: Survey,
    dataset: FitDataset,
    losses: np.ndarray,
    to_mark: np.ndarray,
    secret: bytes,
) -> Protocol:
    """Build the protocol that a config's `probes` entry describes.

    Args:
        losses: (images,) how hard the task head finds each.
        to_mark: (images,) bool, the first choice for marking. Their originals make good
            carriers, since a suspect has little but the mark to go on in them.
    """
    source, labels = survey.source, survey.index.labels
    shape = scaled_shape(survey.shape, min(*survey.shape, settings["short_side"]), longest=2)

    def images(rows: list[int]) -> np.ndarray:
        return np.stack([cover(source.samples[row].read().pixels, shape) for row in rows])

    def in_turn(usable: np.ndarray, priority: np.ndarray, count: int) -> list[int]:
        queues = queues_by_class(labels, usable, priority)
        queues = [queues[i] for i in draws.permutation(secret, "class order", len(queues))]
        rows = (row for row in chain(*zip_longest(*queues)) if row is not None)
        return list(islice(rows, count))

    probes_a_carrier = num_marks // math.prod(settings["grid"])
    least, most = settings["controls"]
    count = min(max(least, 4 * len(survey.marked_classes)), most)
    # A segmenter is judged best where a class is large, which is also where its loss is high.
    controls = in_turn(labels != NONE, -losses if source.task == "cls" else losses, count)
    spare = settings["queries"] - len(controls) - settings["mean_image_rounds"] * num_marks
    chance = draws.uniform(secret, "carriers", len(labels))
    carriers = in_turn(to_mark, chance, max(1, spare // probes_a_carrier))

    truths = [source.labels(source.samples[row]) for row in controls]
    truths = [cover(t, shape, is_mask=True) if isinstance(t, np.ndarray) else t for t in truths]
    sample = dataset.items[:: max(1, len(dataset) // _MEAN_IMAGE_SAMPLE)]
    total = sum(cover(image, shape).astype(np.float32) for (image, _), _ in sample)
    return Protocol(
        carriers=images(carriers),
        amplifications=list(settings["amplifications"]),
        grid=list(settings["grid"]),
        mean_image=np.round(total / len(sample)).astype(np.uint8),
        mean_image_rounds=settings["mean_image_rounds"],
        controls=images(controls),
        control_labels=np.array(truths),
    )
