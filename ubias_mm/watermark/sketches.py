"""Is this the same picture, resized or re-saved?

A sketch holds the coarsest cosine terms of a picture's brightness, which resizing and codecs
leave nearly as they are. It does not recognise a crop, a mirror image or a turn.
"""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from scipy.spatial import KDTree

SIDE = 64
"""A picture that is shrunk to this many pixels a side still gives its sketch."""

_ORDER = 10
_DOWN, _ACROSS = np.array(sorted(np.ndindex(_ORDER, _ORDER), key=lambda t: np.hypot(*t))[1:81]).T
_TERMS = len(_DOWN)
_FREQUENCY = np.hypot(_DOWN, _ACROSS).astype(np.float32)
_CONTRAST, _COLOUR = _TERMS, slice(_TERMS + 1, None)
SKETCH_BYTES = _TERMS + 4

_STEPS_AN_OCTAVE = 12
_SEARCHED_TERMS, _SEARCH_RADIUS, _CANDIDATES = 16, 0.25, 8
# Between unit vectors. Fashion-MNIST's distinct garments begin to match at about 0.08.
_MOST_DISTANCE = 0.05
_CODEC_NOISE = 4
_MOST_BLUR = 0.006
_MOST_CONTRAST_STEPS, _MOST_COLOUR_LEVELS = 6, 4
_DEGRADED = 0.45
_BATCH = 2**14


def sketch(image: np.ndarray) -> bytes:
    """Of an (H, W, 3) RGB image from 0 to 255: the terms, their scale and the mean colour."""
    if image.shape[0] * image.shape[1] > 4 * SIDE**2:
        image = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    grey: np.ndarray = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
    grey -= grey.mean()
    terms = (_cosines(len(grey)) @ grey @ _cosines(grey.shape[1]).T)[_DOWN, _ACROSS]
    terms *= np.sqrt(_FREQUENCY)  # Pictures of one kind are most alike in their coarsest terms.
    contrast = _STEPS_AN_OCTAVE * np.log2(1 + 16 * np.linalg.norm(terms))
    levels = 128 + terms * (127 / max(np.abs(terms).max(), 1e-3))
    values = np.concatenate([levels, [contrast], cv2.mean(image)[:3]])
    return values.round().clip(0, 255).astype(np.uint8).tobytes()


def stack(sketches: list[bytes]) -> np.ndarray:
    """(images, SKETCH_BYTES) uint8."""
    return np.frombuffer(b"".join(sketches), np.uint8).reshape(-1, SKETCH_BYTES)


@lru_cache(256)
def _cosines(length: int) -> np.ndarray:
    """(order, length) each cosine's integral over each pixel, for a picture of unit length."""
    orders, centres = np.arange(_ORDER)[:, None], (np.arange(length) + 0.5) / length
    waves = np.cos(np.pi * orders * centres) * np.sinc(orders / length / 2)
    return (waves * np.where(orders, np.sqrt(2), 1) / length).astype(np.float32)


class Gallery:
    """Finds pictures among those with these (images, SKETCH_BYTES) sketches."""

    def __init__(self, sketches: np.ndarray) -> None:
        self.sketches = sketches

    @cached_property
    def _tree(self) -> KDTree:
        from scipy.spatial import (
            KDTree,  # Slow to import, and `info` and `trace` have no use for it.
        )

        return KDTree(_directions(self.sketches[:, :_SEARCHED_TERMS]))

    def matches(self, sketches: np.ndarray, any_levels: bool = False) -> np.ndarray:
        """(pairs, 2) a position in `sketches`, and a row of the gallery with the same picture.

        Of a picture with many copies, only the nearest few are given.

        Args:
            any_levels: Ignore brightness and contrast, as for arrays that were normalised.
        """
        pairs = [np.zeros((0, 2), int)]
        for start in range(0, len(sketches), _BATCH):
            batch = sketches[start : start + _BATCH]
            points = _directions(batch[:, :_SEARCHED_TERMS])
            distances, rows = self._tree.query(
                points, _CANDIDATES, eps=1, distance_upper_bound=2 * _SEARCH_RADIUS
            )
            asked, rank = np.nonzero(distances <= _SEARCH_RADIUS)
            rows = rows[asked, rank]
            same = _are_same(batch[asked], self.sketches[rows], any_levels)
            pairs.append(np.column_stack([start + asked[same], rows[same]]))
        return np.concatenate(pairs)

    def nearest(self, sketches: np.ndarray) -> np.ndarray:
        """For each, the row that it may be a much degraded copy of, or -1. Colour is ignored."""
        rows = np.full(len(sketches), -1)
        ours = _directions(self.sketches[:, :_TERMS])
        for start in range(0, len(sketches), _BATCH):
            theirs = _directions(sketches[start : start + _BATCH, :_TERMS])
            distances, found = cv2.batchDistance(theirs, ours, cv2.CV_32F, K=1)
            rows[start : start + _BATCH] = np.where(distances <= _DEGRADED, found, -1)[:, 0]
        return rows

    def repeated(self) -> np.ndarray:
        """(images,) bool, the rows whose picture another row shows too."""
        pairs = self.matches(self.sketches)
        return np.isin(np.arange(len(self.sketches)), pairs[pairs[:, 0] != pairs[:, 1]])


def _directions(levels: np.ndarray) -> np.ndarray:
    terms = levels.astype(np.float32) - 128
    return terms / np.maximum(np.linalg.norm(terms, axis=1, keepdims=True), 1e-6)


def _are_same(first: np.ndarray, second: np.ndarray, any_levels: bool) -> np.ndarray:
    one, other = _directions(first[:, :_TERMS]), _directions(second[:, :_TERMS])
    # Resizing blurs, which scales each term down by its frequency squared: allow for that.
    middle = (one + other) / 2
    blur = middle * _FREQUENCY**2
    blur -= middle * (blur * middle).sum(axis=1, keepdims=True)
    amount = ((one - other) * blur).sum(axis=1) / np.maximum((blur**2).sum(axis=1), 1e-6)
    rest = one - other - amount.clip(-_MOST_BLUR, _MOST_BLUR)[:, None] * blur
    # A codec's error is so many grey levels, which counts for more in a faint picture.
    contrast = 2 ** (second[:, _CONTRAST] / _STEPS_AN_OCTAVE) / 16
    allowed = np.minimum(np.hypot(_MOST_DISTANCE, _CODEC_NOISE / contrast), 0.4)
    same = np.linalg.norm(rest, axis=1) <= allowed
    if any_levels:
        return same & one.any(axis=1)
    gaps = np.abs(first.astype(np.int16) - second)
    alike = gaps[:, _COLOUR].max(axis=1, initial=0) <= _MOST_COLOUR_LEVELS
    return same & alike & (gaps[:, _CONTRAST] <= _MOST_CONTRAST_STEPS)
