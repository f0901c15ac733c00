"""Reading a segmenter's output. A form that could mean two things raises a ValueError."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.class_matching import names_to_classes, plain
from ubias_mm.evaluation.pixel_scores import PixelScores
from ubias_mm.evaluation.suspects.outputs import as_array, fields_of
from ubias_mm.watermark.assignment import IGNORE

_FIELDS = ("out", "logits", "mask", "segmentation", "label", "labels", "scores", "probs", "output")
_LARGEST_LOGIT = 50


class MaskReader:
    """Turns one suspect's outputs into uint8 masks, with their scores if it has them.

    Args:
        classes: The owner's class names.
        stated: How many classes the suspect says that it has.
        class_axis: 0 or 2, if the layout of its scores is known.

    Attributes:
        outputs: How many classes its scores have had.
    """

    def __init__(
        self, classes: Sequence[str], stated: int | None = None, class_axis: int | None = None
    ) -> None:
        self.names, self.count = names_to_classes(classes), stated or len(classes)
        self.class_axis = class_axis
        self.outputs: int | None = None

    def read(self, output: Any, shape: Sequence[int]) -> Answer:
        """`shape` is the height and width of the model's input."""
        scores = None
        if isinstance(output, Answer):
            output, scores = output.label, output.pixel_scores
        if isinstance(output, Mapping):
            fields = fields_of(output)
            if not (name := next((name for name in _FIELDS if name in fields), None)):
                raise ValueError(f"its output is a mapping with none of: {', '.join(_FIELDS)}")
            output = fields[name]
        if output is None:
            return Answer(None)
        if isinstance(output, list) and output and isinstance(output[0], Mapping):
            output = self._paint(output)
        values = as_array(output)
        if values.dtype.kind not in "biuf" or not values.size or values.ndim < 2:
            raise ValueError("its output is neither a 2-D mask nor scores for each pixel")
        while values.ndim > 2 and len(values) == 1:
            values = values[0]
        if values.ndim == 3 and values.shape[2] == 1:
            values = values[..., 0]
        if values.ndim == 3:
            values, scores = self._best(values, shape)
        elif values.ndim == 2 and values.dtype.kind == "f" and self._is_one_score(values):
            values, scores = self._from_one_score(values)
        if values.ndim != 2:
            raise ValueError(
                f"its output, of shape {values.shape}, is neither labels nor a score for each class"
            )
        if values.min() < 0 or values.max() > IGNORE:
            raise ValueError(f"its mask has labels outside 0 to {IGNORE}; map them")
        return Answer(values.astype(np.uint8), pixel_scores=scores)

    def _is_one_score(self, values: np.ndarray) -> bool:
        _require_numbers(values)
        return bool((values % 1).any())

    def _from_one_score(self, values: np.ndarray) -> tuple[np.ndarray, PixelScores]:
        """The foreground's logit or probability, as a model of two classes often gives it."""
        is_share = values.min() >= 0 and values.max() <= 1
        if self.count != 2 or (values.min() >= 0 and values.max() > _LARGEST_LOGIT):
            raise ValueError(
                "it gives one score a pixel, which must be the logit or the probability of the "
                "second of two classes; give a score for each class, or a mask"
            )
        return values > 0.5 * is_share, PixelScores.of(values[None])

    def _best(
        self, scores: np.ndarray, shape: Sequence[int]
    ) -> tuple[np.ndarray, PixelScores | None]:
        _require_numbers(scores)
        axis = self._find_axis(scores.shape, shape) if self.class_axis is None else self.class_axis
        if axis == 2 and self.outputs is None and scores.dtype.kind != "f":
            if scores.shape[2] == 3 and (scores == scores[..., :1]).all():
                return scores[..., 0], None  # A grey mask that was stored as RGB.
            if self._could_be_colours(scores):
                raise ValueError(
                    "its output could be a mask in colours, or integer scores; give a 2-D mask "
                    "of indices, or scores as floats"
                )
        self.outputs = scores.shape[axis]
        is_one_hot = scores.dtype.kind == "b"
        return scores.argmax(axis), (
            None if is_one_hot else PixelScores.of(np.moveaxis(scores, axis, 0))
        )

    def _find_axis(self, sides: tuple[int, ...], shape: Sequence[int]) -> int:
        def signs(classes: int, height: int, width: int) -> int:
            scaled = abs(height * shape[1] - width * shape[0]) < max(shape)
            return (
                2 * ((height, width) == tuple(shape))
                + (scaled or height == width)
                + (classes in (self.count, self.outputs))
                - 5 * (classes > IGNORE + 1)
            )

        first, last = signs(*sides), signs(sides[2], *sides[:2])
        if first == last:
            raise ValueError(
                f"its scores, of shape {sides}, could have the classes first or last; give the "
                "mask of the best classes, through a function if need be"
            )
        return 0 if first > last else 2

    def _could_be_colours(self, values: np.ndarray) -> bool:
        if values.shape[2] not in (3, 4) or values.min() < 0 or not 1 < values.max() <= 255:
            return False
        colours = np.unique(values.astype(np.int64) @ 256 ** np.arange(values.shape[2]))
        return values.shape[2] != self.count or len(colours) <= self.count + 1

    def _paint(self, segments: list[Mapping[str, Any]]) -> np.ndarray:
        """From a transformers pipeline's list. A name that matches no class abstains."""
        if not all("mask" in segment and "label" in segment for segment in segments):
            raise ValueError("an entry of its list lacks a label or a mask")
        mask = np.full(as_array(segments[0]["mask"]).shape, IGNORE)
        for segment in segments:
            label = segment["label"]
            if isinstance(label, str):
                label = self.names.get(label, self.names.get(plain(label), IGNORE))
            mask[as_array(segment["mask"]) > 0] = label
        return mask


def _require_numbers(scores: np.ndarray) -> None:
    if np.isnan(scores).any():
        raise ValueError("its scores are NaN")
