"""Choosing the carriers and controls that a key holds. The assignment is not drawn yet."""

from itertools import chain, islice, zip_longest

import cv2
import numpy as np

from ubias_mm.datasets.images import as_three_channels, cover, resize, scaled_shape
from ubias_mm.datasets.survey import Survey
from ubias_mm.engine.clean_model import CleanModel
from ubias_mm.engine.fit_inputs import FitInputs
from ubias_mm.engine.selection import queues_by_class
from ubias_mm.engine.settings import Disguise
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.controls import Controls
from ubias_mm.watermark.protocol import Protocol

_MANY_LABELS = 1000  # More than any loss.


def choose_controls(inputs: FitInputs, losses: np.ndarray) -> Controls:
    """`losses` are (images,) how hard the task head finds each."""
    survey, settings = inputs.survey, inputs.settings.probes
    source, (least, most) = survey.source, settings.controls
    shape = scaled_shape(survey.shape, min(*survey.shape, settings.short_side), longest=2)
    count = min(max(least, 4 * len(survey.marked_classes)), most)
    # Controls should be easy. For a segmenter, that is where a class is large.
    ease = -losses if source.task == "cls" else survey.coverage
    if source.multilabel:  # A suspect's best class can then be the true one.
        ease = ease - _MANY_LABELS * np.array([len(sample.labels) for sample in source.samples])
    rows = _in_turn(inputs, survey.index.labels != NONE, ease, count)
    samples = [source.samples[row] for row in rows]
    truths = map(source.labels, samples)
    return Controls(
        np.stack([cover(sample.read().pixels, shape) for sample in samples]),
        np.array(
            [cover(t, shape, is_mask=True) if isinstance(t, np.ndarray) else t for t in truths]
        ),
    )


def settle_protocol(
    inputs: FitInputs, controls: Controls, to_mark: np.ndarray, clean_model: CleanModel | None
) -> Protocol:
    """The class marks' probes, as a config's `probes` entry describes them.

    Args:
        to_mark: (images,) bool, the first choice for changing. Their originals make good
            carriers, since a suspect has little but the mark to go on in them. If there are
            none, nothing is asked.
        clean_model: If given, it picks the carriers from `candidates` times as many.
    """
    settings, num_marks, shape = inputs.settings.probes, inputs.dwn.num_marks, controls.shape
    (rows, columns), look = settings.mosaic, settings.carriers or Disguise()
    mean_image = inputs.dataset.mean_image(shape)
    if not to_mark.any():
        return Protocol(controls.images[:0], list(settings.amplifications), mean_image, 0)
    spare = settings.queries - len(controls) - settings.mean_image_rounds * num_marks
    pieces = max(1, spare // num_marks) * rows * columns
    order = draws.uniform(inputs.secret, "carriers", len(to_mark))
    candidates = _in_turn(inputs, to_mark, order, pieces * settings.candidates)
    if clean_model and len(candidates) > pieces:
        views = inputs.dataset.overviews(candidates)
        doubts = clean_model.doubts(_disguise(view, look) for view, _ in views)
        candidates = [candidates[place] for place in np.argsort(-doubts, kind="stable")]
    grids = np.resize(candidates, pieces).reshape(-1, rows, columns)
    return Protocol(
        carriers=np.stack([_disguise(_mosaic(inputs.survey, g, shape), look) for g in grids]),
        amplifications=list(settings.amplifications),
        mean_image=mean_image,
        mean_image_rounds=settings.mean_image_rounds,
        opposite_weight=settings.opposite_weight,
    )


def _in_turn(inputs: FitInputs, usable: np.ndarray, priority: np.ndarray, count: int) -> list[int]:
    """The best row of each class, then the second best of each, and so on."""
    queues = queues_by_class(inputs.survey.index.labels, usable, priority)
    queues = [queues[i] for i in draws.permutation(inputs.secret, "class order", len(queues))]
    return list(islice((row for row in chain(*zip_longest(*queues)) if row is not None), count))


def _disguise(carrier: np.ndarray, look: Disguise) -> np.ndarray:
    grey = as_three_channels(cv2.cvtColor(carrier, cv2.COLOR_RGB2GRAY))
    faded = cv2.addWeighted(carrier, look.saturation, grey, 1 - look.saturation, 0)
    mean = faded.mean(axis=(0, 1))
    stretched = np.clip(mean + look.contrast * (faded - mean), 0, 255).round().astype(np.uint8)
    return stretched[::-1] if look.upside_down else stretched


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
