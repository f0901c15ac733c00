"""Choosing the carriers and controls that a key holds. The assignment is not drawn yet."""

from collections.abc import Mapping
from itertools import chain, islice, zip_longest
from typing import Any

import cv2
import numpy as np

from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.images import as_three_channels, cover, resize, scaled_shape
from ubias_mm.datasets.survey import Survey
from ubias_mm.engine.clean_reference import CleanReference
from ubias_mm.engine.selection import queues_by_class
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.protocol import Protocol


def settle_protocol(
    settings: Mapping[str, Any],
    num_marks: int,
    survey: Survey,
    dataset: FitDataset,
    losses: np.ndarray,
    to_mark: np.ndarray,
    secret: bytes,
    reference: CleanReference | None,
) -> Protocol:
    """Build the protocol that a config's `probes` entry describes.

    Args:
        losses: (images,) how hard the task head finds each.
        to_mark: (images,) bool, the first choice for marking. Their originals make good
            carriers, since a suspect has little but the mark to go on in them.
        reference: If given, it picks the carriers from `settings["candidates"]` times as many.
    """
    source, labels = survey.source, survey.index.labels
    shape = scaled_shape(survey.shape, min(*survey.shape, settings["short_side"]), longest=2)

    def in_turn(usable: np.ndarray, priority: np.ndarray, count: int) -> list[int]:
        queues = queues_by_class(labels, usable, priority)
        queues = [queues[i] for i in draws.permutation(secret, "class order", len(queues))]
        turns = (row for row in chain(*zip_longest(*queues)) if row is not None)
        return list(islice(turns, count))

    rows, columns = settings["mosaic"]
    least, most = settings["controls"]
    count = min(max(least, 4 * len(survey.marked_classes)), most)
    # Controls should be easy. For a segmenter, that is where a class is large.
    controls = in_turn(labels != NONE, -losses if source.task == "cls" else survey.coverage, count)
    spare = settings["queries"] - len(controls) - settings["mean_image_rounds"] * num_marks
    chance = draws.uniform(secret, "carriers", len(labels))
    pieces = max(1, spare // num_marks) * rows * columns
    look = settings.get("carriers") or {}
    candidates = in_turn(to_mark, chance, pieces * settings.get("candidates", 1))
    if reference and len(candidates) > pieces:
        doubts = reference.doubts(
            _disguise(view, **look) for view, _ in dataset.overviews(candidates)
        )
        candidates = [candidates[place] for place in np.argsort(-doubts, kind="stable")]
    carriers = np.resize(candidates, pieces).reshape(-1, rows, columns)

    truths = [source.labels(source.samples[row]) for row in controls]
    truths = [cover(t, shape, is_mask=True) if isinstance(t, np.ndarray) else t for t in truths]
    return Protocol(
        carriers=np.stack([_disguise(_mosaic(survey, grid, shape), **look) for grid in carriers]),
        amplifications=list(settings["amplifications"]),
        mean_image=dataset.mean_image(shape),
        mean_image_rounds=settings["mean_image_rounds"],
        controls=np.stack([cover(source.samples[row].read().pixels, shape) for row in controls]),
        control_labels=np.array(truths),
        opposite_weight=settings.get("opposite_weight", 0),
    )


def _disguise(
    carrier: np.ndarray, saturation: float = 1, contrast: float = 1, upside_down: bool = False
) -> np.ndarray:
    grey = as_three_channels(cv2.cvtColor(carrier, cv2.COLOR_RGB2GRAY))
    faded = cv2.addWeighted(carrier, saturation, grey, 1 - saturation, 0)
    mean = faded.mean(axis=(0, 1))
    stretched = np.clip(mean + contrast * (faded - mean), 0, 255).round().astype(np.uint8)
    return stretched[::-1] if upside_down else stretched


def _mosaic(survey: Survey, rows: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The images at a grid of rows, side by side. With masks, each is cut to its main object."""
    cell = (-(-shape[0] // len(rows)), -(-shape[1] // len(rows[0])))

    def piece(row: int) -> np.ndarray:
        sample = survey.source.samples[row]
        image, labels = sample.read().pixels, survey.source.labels(sample)
        if isinstance(labels, np.ndarray):
            down, across = np.nonzero(labels == survey.index.labels[row])
            image = image[down.min() : down.max() + 1, across.min() : across.max() + 1]
        return cover(image, cell)

    return resize(np.vstack([np.hstack([piece(row) for row in line]) for line in rows]), shape)
