"""A marked and a clean training set in memory, with held-out images."""

import numpy as np

from ubias_mm.datasets.fit_dataset import Labelled, rows_that_fit
from ubias_mm.datasets.images import ImageFile, enough_memory
from ubias_mm.datasets.layouts import Source
from ubias_mm.datasets.reencode import published_file
from ubias_mm.engine.stand_in import StandIn
from ubias_mm.engine.strengths import mark_within_budget
from ubias_mm.errors import UbiasError
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark import draws
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import Quality, measure

_MOST_HELD_OUT = dict(cls=5000, seg=200)


class RehearsalData:
    """The key's images are marked at full size and pass through their codec, as in a release.

    Args:
        rows: Each sample's row in the key's index.

    Attributes:
        held_out: A tenth of the images, unmarked, that neither training set has.
        qualities: The SSIM and PSNR of each marked sample, by its position in the source.
    """

    def __init__(self, key: Key, source: Source, rows: list[int], stand_in: StandIn) -> None:
        self.key, self.source, self.rows = key, source, rows

        def load(position: int) -> tuple[Labelled, Labelled, Quality | None]:
            original, marked, labels = self._versions(position)
            clean = stand_in.prepare(original, labels)
            if marked is original:
                return clean, clean, None
            return clean, stand_in.prepare(marked, labels), measure(original, marked)

        positions = rows_that_fit(len(rows), stand_in.side)
        positions = positions[draws.permutation(key.secret, "held out", len(positions))].tolist()
        clean, marked, qualities = zip(*parallel_map(load, positions, "Marking"), strict=True)
        held = min(max(1, len(positions) // 10), _MOST_HELD_OUT[key.task])
        self.held_out, self.clean, self.marked = clean[:held], clean[held:], marked[held:]
        self.qualities = {p: q for p, q in zip(positions, qualities, strict=True) if q}
        if not self.qualities:
            raise UbiasError(
                f"{key.path} marks too few images to rehearse. Fit at a higher --rate."
            )

    def worst_pairs(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        worst = sorted(self.qualities, key=self.qualities.__getitem__)[:count]
        return [self._versions(position)[:2] for position in worst]

    def _versions(self, position: int) -> tuple[np.ndarray, np.ndarray, int | np.ndarray]:
        sample, row = self.source.samples[position], self.rows[position]
        file = sample.read().as_indexed(self.key.index.pixel_digests.item(row))
        labels = self.source.labels(sample)
        if not self.key.changed[row]:
            return file.pixels, file.pixels, labels
        with enough_memory(sample.path):
            if self.key.class_marks.strengths[row]:  # A throwaway mark needs its own strength.
                return file.pixels, mark_within_budget(self.key, file, row, labels)[1], labels
            twin = ImageFile.decode(published_file(self.key, file, row, labels), sample.path)
            return file.pixels, twin.with_shift(file.shift).pixels, labels
