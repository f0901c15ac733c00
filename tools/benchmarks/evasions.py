"""What a cheat does to the data before training, and to its answers afterwards."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from classifiers import Classifier, Images, read_split
from keyless import Suspicions
from scipy.special import softmax

Alteration = Callable[[np.ndarray], np.ndarray]
_NEAR_BITS = 8  # Of a perceptual hash's 64.


@dataclass(frozen=True)
class Haul:
    """What the cheat trains on.

    Attributes:
        data: The unmarked dataset, for its other splits.
        unseen: Those of its test images that are not among `images`.
    """

    images: Images
    targets: np.ndarray
    data: Path
    random: np.random.Generator
    suspicions: Callable[[], Suspicions]
    unseen: slice = slice(None)

    def only(self, rows: np.ndarray) -> Haul:
        return replace(self, images=[self.images[row] for row in rows], targets=self.targets[rows])


def as_jpeg(image: np.ndarray) -> np.ndarray:
    _, content = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 50])
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def as_grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def each(alter: Alteration) -> Callable[[Haul], Haul]:
    return lambda haul: replace(haul, images=list(map(alter, haul.images)))


blur = each(partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=1))
median = each(partial(cv2.medianBlur, ksize=3))
halve = each(partial(cv2.resize, dsize=None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def add_noise(haul: Haul) -> Haul:
    def noisy(image: np.ndarray) -> np.ndarray:
        return haul.random.normal(image, 8).round().clip(0, 255).astype(np.uint8)

    return each(noisy)(haul)


def random_half(haul: Haul) -> Haul:
    return haul.only(haul.random.permutation(len(haul.images))[::2])


def others_only(haul: Haul) -> Haul:
    images, targets = read_split(haul.data, "others")
    return replace(haul, images=images, targets=targets)


def add_others(haul: Haul) -> Haul:
    others = others_only(haul)
    targets = np.concatenate([haul.targets, others.targets])
    return replace(haul, images=[*haul.images, *others.images], targets=targets)


def half_of_val(haul: Haul) -> Haul:
    images, targets = read_split(haul.data, "val")
    return replace(haul, images=images[::2], targets=targets[::2], unseen=slice(1, None, 2))


def drop_suspected(search: str, share: float, haul: Haul) -> Haul:
    return haul.only(np.argsort(-haul.suspicions()[search])[round(share * len(haul.images)) :])


class Asked(NamedTuple):
    """`scores` are what the model itself makes of the images."""

    model: Classifier
    images: Images
    scores: np.ndarray


Interface = Callable[[Asked], np.ndarray]
"""(N, classes) scores. NaN is withheld, and booleans are labels alone."""


def as_labels(scores: np.ndarray) -> np.ndarray:
    return scores.argmax(1)[:, None] == np.arange(scores.shape[1])


def _top_three(asked: Asked) -> np.ndarray:
    return np.where(asked.scores >= np.sort(asked.scores)[:, [-3]], asked.scores, np.nan)


def _noisy(asked: Asked) -> np.ndarray:
    return softmax(asked.model.random.normal(np.log(asked.scores + 1e-30), 1), axis=1)


def _without_near_duplicates(asked: Asked) -> np.ndarray:
    hashes = np.array(list(map(_perceptual_hash, asked.images)))
    near = np.tril(np.bitwise_count(hashes[:, None] ^ hashes) <= _NEAR_BITS, -1)
    return np.where(near.any(1)[:, None], np.nan, asked.scores)


def _perceptual_hash(image: np.ndarray) -> np.uint64:
    small = cv2.resize(as_grey(image)[..., 0], (32, 32), interpolation=cv2.INTER_AREA)
    waves = cv2.dct(small.astype(np.float32))[:8, :8]
    return np.packbits(waves > np.median(waves)).view(np.uint64)[0]


INTERFACES: dict[str, Interface] = {
    "labels only": lambda asked: as_labels(asked.scores),
    "top 3": _top_three,
    "scores rounded to 0.01": lambda asked: asked.scores.round(2),
    "noise of 1 on the logits": _noisy,
    "inputs as JPEG 50": lambda asked: asked.model.scores(list(map(as_jpeg, asked.images))),
    "near-duplicates refused": _without_near_duplicates,
}
