"""From some images to their stored pairs of twins. Neither the secret nor a coin comes here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ubias_mm.datasets.images import enough_memory, resize, scaled_shape
from ubias_mm.datasets.layouts import Sample
from ubias_mm.datasets.reencode import as_reopened, released_digest
from ubias_mm.datasets.survey import Survey
from ubias_mm.datasets.views import view_of
from ubias_mm.engine.observing import features_of
from ubias_mm.engine.settings import TwinSettings
from ubias_mm.models.observers import Observer
from ubias_mm.models.twin_search import search_twins
from ubias_mm.models.twin_shaping import Grain
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark.blobs import Blobs
from ubias_mm.watermark.quality import Budget
from ubias_mm.watermark.twin_pairs import OBSERVERS, Pairs, pack_labels, pack_mask, pack_planes
from ubias_mm.watermark.twin_planes import as_residual
from ubias_mm.watermark.twins import Twins

_OVERSHOOT = 1.125  # Resizing and the codec take some of a residual away.
_MAGNIFIED_SIDE = 640
_MASK_SIDE, _FOCUS_BLUR = 64, 9
_MOST_IN_A_BATCH, _BATCH_PIXELS = 32, 16 * 160**2


class MadePair(NamedTuple):
    """One row of `Pairs`, and the pixel digests of both twins' files."""

    pair: Pairs
    released_digests: list[int]


@dataclass(frozen=True)
class PairMaker:
    """`side` is that of the stored residuals, and `amplifications` are those of the probes."""

    survey: Survey
    settings: TwinSettings
    observers: Sequence[Observer]
    budget: Budget
    side: int
    amplifications: Sequence[float]

    def __call__(self, rows: Sequence[int]) -> list[MadePair | None]:
        """None for an image unless both of its twins keep the budget once saved."""
        images = list(parallel_map(self._squeezed, rows, "Reading images"))
        size = min(_MOST_IN_A_BATCH, max(1, _BATCH_PIXELS // self.side**2))
        planes: list[np.ndarray] = []
        for start in range(0, len(rows), size):
            planes.extend(self._search(images[start : start + size], rows[start : start + size]))
        found = list(zip(rows, planes, strict=True))
        made = list(parallel_map(lambda item: self._calibrate(*item), found, "Fitting the budget"))
        return self._with_clean_margins(made)

    def _squeezed(self, row: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The image, and with a mask, how much of the residual each pixel should get."""
        sample, shape = self.survey.source.samples[row], (self.side, self.side)
        with enough_memory(sample.path):
            image = resize(sample.read(decoded_before=True).pixels, shape)
            if not isinstance(mask := self.survey.source.labels(sample), np.ndarray):
                return image, None
        on_objects = np.isin(resize(mask, shape, is_mask=True), self.survey.object_classes)
        focus = np.where(on_objects, 1, self.settings.background_gain).astype(np.float32)
        return image, cv2.blur(focus, (_FOCUS_BLUR, _FOCUS_BLUR))

    def _search(
        self, squeezed: list[tuple[np.ndarray, np.ndarray | None]], rows: Sequence[int]
    ) -> np.ndarray:
        images, focus = zip(*squeezed, strict=True)
        settings = self.settings
        luma, chroma = (
            max(2, round(detail * self.side))
            for detail in (settings.detail, settings.colour_detail)
        )
        colour = 0 if self.survey.grey else settings.colour_weight
        return search_twins(
            np.stack(images),
            self.survey.index.labels[list(rows)],
            self.observers,
            Grain(luma, chroma, colour, magnified=min(self.survey.shape) >= _MAGNIFIED_SIDE),
            self.budget,
            settings.steps,
            settings.smallest_crop,
            None if focus[0] is None else np.stack(focus),
        )

    def _calibrate(self, row: int, planes: np.ndarray) -> MadePair | None:
        sample, index = self.survey.source.samples[row], self.survey.index
        with enough_memory(sample.path):
            file, strengths, digests = sample.read(decoded_before=True), [], []
            reopen = partial(as_reopened, file, keep_planes=Twins.keeps_jpeg_planes)
            for twin in planes:
                strength, saved = self.budget.mark(
                    file.pixels, as_residual(twin, self.side), reopen, _OVERSHOOT
                )
                if not strength:
                    return None
                strengths.append(strength)
                digests.append(released_digest(file, saved))
            pair = Pairs(
                digests=index.pixel_digests[[row]],
                labels=index.labels[[row]],
                strengths=np.array([strengths], np.float32),
                planes=Blobs.of([pack_planes(planes)]),
                views=Blobs.of([view_of(file)]),
                clean_margins=np.zeros((1, len(self.amplifications), 2, OBSERVERS), np.float32),
                masks=Blobs.of(self._small_mask(sample)),
                label_sets=Blobs.of([pack_labels(sample.labels)] if sample.labels else []),
            )
        return MadePair(pair, digests)

    def _small_mask(self, sample: Sample) -> Iterator[bytes]:
        if isinstance(mask := self.survey.source.labels(sample), np.ndarray):
            shape = scaled_shape(mask.shape, min(*mask.shape, _MASK_SIDE), longest=2)
            yield pack_mask(resize(mask, shape, is_mask=True))

    def _with_clean_margins(self, made: list[MadePair | None]) -> list[MadePair | None]:
        pairs = [entry.pair for entry in made if entry]
        if not pairs or self.survey.source.task == "seg" or self.survey.source.multilabel:
            return made
        margins = np.concatenate([pair.clean_margins for pair in pairs])
        probes = [
            pair.probe(0, twin, self.side, turn, amplification)
            for pair in pairs
            for turn, amplification in enumerate(self.amplifications)
            for twin in (0, 1)
        ]
        labels = np.repeat([pair.labels[0] for pair in pairs], len(probes) // len(pairs))
        for place, observer in enumerate(self.observers):
            truths = torch.from_numpy(labels).long().to(observer.device)
            found = observer.margins(features_of(observer, probes), truths)
            margins[..., place] = found.cpu().numpy().reshape(margins.shape[:3])
        filled = (replace(p, clean_margins=m[None]) for p, m in zip(pairs, margins, strict=True))
        return [entry and entry._replace(pair=next(filled)) for entry in made]
