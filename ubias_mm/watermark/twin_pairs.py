"""The stored pairs of twins. Nothing here depends on the coins."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import cv2
import numpy as np

from ubias_mm.watermark.blobs import Blobs
from ubias_mm.watermark.embedding import add_residual
from ubias_mm.watermark.twin_planes import as_residual

OBSERVERS = 2
"""The task head, then the pretrained network. The margins of an absent one are 0."""


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """One row for each image that has twins.

    Attributes:
        digests: uint64, the originals' pixel digests.
        labels: Their classes. A mask's is its largest marked one.
        strengths: (pairs, 2) float32, what each twin's residual is multiplied by.
        planes: Both twins' int8 planes, under zlib. See `twin_planes`.
        views: Each original as a PNG or JPEG of bounded size, which its probes are made on.
        clean_margins: (pairs, rounds, 2, observers) float32, the log-odds of the true class on
            each probe, by networks that saw only the originals. All 0 without one class.
        masks: For segmentation, each original's classes as a small PNG. Otherwise there are none.
        label_sets: With several labels to an image, each original's, as int32.
    """

    digests: np.ndarray
    labels: np.ndarray
    strengths: np.ndarray
    planes: Blobs
    views: Blobs
    clean_margins: np.ndarray
    masks: Blobs
    label_sets: Blobs

    def __len__(self) -> int:
        return len(self.digests)

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Under their stored names."""
        return {
            "digests": self.digests,
            "labels": self.labels,
            "strengths": self.strengths,
            "planes": self.planes.content,
            "plane_ends": self.planes.ends,
            "views": self.views.content,
            "view_ends": self.views.ends,
            "clean_margins": self.clean_margins,
            "masks": self.masks.content,
            "mask_ends": self.masks.ends,
            "label_sets": self.label_sets.content,
            "label_set_ends": self.label_sets.ends,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Pairs:
        return cls(
            digests=arrays["digests"],
            labels=arrays["labels"],
            strengths=arrays["strengths"],
            planes=Blobs(arrays["planes"], arrays["plane_ends"]),
            views=Blobs(arrays["views"], arrays["view_ends"]),
            clean_margins=arrays["clean_margins"],
            masks=Blobs(arrays["masks"], arrays["mask_ends"]),
            label_sets=Blobs(arrays["label_sets"], arrays["label_set_ends"]),
        )

    @classmethod
    def join(cls, parts: Sequence[Pairs]) -> Pairs:
        return cls(
            digests=np.concatenate([part.digests for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            strengths=np.concatenate([part.strengths for part in parts]),
            planes=Blobs.of(chain(*(part.planes for part in parts))),
            views=Blobs.of(chain(*(part.views for part in parts))),
            clean_margins=np.concatenate([part.clean_margins for part in parts]),
            masks=Blobs.of(chain(*(part.masks for part in parts))),
            label_sets=Blobs.of(chain(*(part.label_sets for part in parts))),
        )

    def residual(self, pair: int, twin: int, side: int, bgr: bool = False) -> np.ndarray:
        # A key is untrusted, so what it unpacks to is bounded.
        content = zlib.decompressobj().decompress(self.planes[pair], 6 * side**2)
        return as_residual(np.frombuffer(content, np.int8).reshape(2, -1)[twin], side, bgr)

    def view(self, pair: int) -> np.ndarray:
        return decode_view(self.views[pair])

    def truth(self, pair: int, turn: int = 0) -> int | np.ndarray:
        """The class or the (h, w) mask of that round's probes."""
        if not len(self.masks):
            return self.labels.item(pair)
        mask = np.asarray(cv2.imdecode(np.frombuffer(self.masks[pair], np.uint8), -1))
        return cv2.flip(mask, 1) if turn % 2 else mask

    def label_set(self, pair: int) -> np.ndarray:
        return np.frombuffer(self.label_sets[pair], "<i4")

    def renumbered(self, classes: np.ndarray) -> Pairs:
        """`classes` has the new number of each old class, and of IGNORE if there are masks."""
        masks = (pack_mask(classes[self.truth(pair)]) for pair in range(len(self.masks)))
        labels = classes[self.labels].astype(self.labels.dtype)
        sets = (pack_labels(classes[self.label_set(n)]) for n in range(len(self.label_sets)))
        return replace(self, labels=labels, masks=Blobs.of(masks), label_sets=Blobs.of(sets))

    def probe(self, pair: int, twin: int, side: int, turn: int, amplification: float) -> np.ndarray:
        """The twin on the original's view. Odd rounds are mirrored."""
        strength = amplification * self.strengths.item(pair, twin)
        image = add_residual(self.view(pair), self.residual(pair, twin, side), strength)
        return cv2.flip(image, 1) if turn % 2 else image


def decode_view(content: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))


def pack_planes(planes: np.ndarray) -> bytes:
    """From (2, values) int8."""
    return zlib.compress(planes.tobytes(), 1)


def pack_mask(mask: np.ndarray) -> bytes:
    return cv2.imencode(".png", mask.astype(np.uint8))[1].tobytes()


def pack_labels(labels: Sequence[int] | np.ndarray) -> bytes:
    return np.asarray(labels, "<i4").tobytes()
