"""Which twin of a pair is a found picture more like? No coin is read here."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from ubias_mm.watermark.embedding import local_gain
from ubias_mm.watermark.twins import Twins

_MOST_SIDE = 128
_CHROMA_WEIGHT = 0.5  # Codecs keep less of it, and neighbouring pixels repeat each other there.
_LEAST_VARIANCE = 1e-4
_SAME_PICTURE = 0.35  # What may stay unexplained, as a share of the picture's own contrast.


class Likeness(NamedTuple):
    """`lean` is -1 for twin 0, 1 for twin 1, and about 0 for the original or the twins' mean."""

    lean: float
    variance: float


def likeness(twins: Twins, pair: int, image: np.ndarray) -> Likeness | None:
    """None if the image shows another picture."""
    view = twins.pairs.view(pair)
    scale = min(1, min(*image.shape[:2], _MOST_SIDE) / min(view.shape[:2]))
    size = (max(2, round(scale * view.shape[1])), max(2, round(scale * view.shape[0])))
    channels = 3 if np.ptp(image[::8, ::8], axis=2).any() else 1

    def planes(pixels: np.ndarray) -> np.ndarray:
        small = cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)[..., :channels]

    original, found = planes(view), planes(image)
    both = (twins.pairs.probe(pair, twin, twins.side, 0, 1) for twin in (0, 1))
    first, second = (planes(twin) - original for twin in both)
    # Resizing and codecs err most on texture. They also blur, shift and change the levels.
    weights = local_gain(np.ascontiguousarray(original[..., 0]), -0.25)[..., None]
    weights = weights * np.array([1, _CHROMA_WEIGHT, _CHROMA_WEIGHT][:channels])
    edges = [np.gradient(original, axis=axis) for axis in (0, 1)]
    blur = cv2.Laplacian(original, cv2.CV_32F).reshape(original.shape)
    terms = [(second - first) / 2, first + second, blur, *edges, original, found - original]
    *columns, change = (((term - term.mean((0, 1))) * weights).ravel() for term in terms)
    design = np.stack(columns, axis=1)
    inverse = np.linalg.pinv(design.T @ design, hermitian=True)
    amounts = inverse @ (design.T @ change)
    unexplained = np.square(change - design @ amounts).mean()
    if unexplained > _SAME_PICTURE**2 * np.square(columns[-1]).mean() + weights.mean() ** 2:
        return None
    return Likeness(float(amounts[0]), float(max(unexplained * inverse[0, 0], _LEAST_VARIANCE)))


def preference(copies: Iterable[Likeness]) -> float:
    """One for all the files that show a picture, since it has one coin. Clear ones count most."""
    leans, variances = np.array(list(copies)).T
    return float(np.tanh(np.average(leans.clip(-1, 1) * 2 / (1 + 4 * variances), 0, 1 / variances)))
