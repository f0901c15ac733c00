"""The DWN's training data: a bounded sample of the split, held in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from ubias_mm.datasets.images import cover, enough_memory, resize, scaled_shape
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.parallel import parallel_map

MOST_BYTES = 2**30
MOST_IMAGES = 100_000
_MEAN_IMAGE_SAMPLE = 2000

Labelled = tuple[np.ndarray, Any]
"""An image with its class or its mask."""


def shrink(image: np.ndarray, labels: int | np.ndarray, shape: tuple[int, int]) -> Labelled:
    if isinstance(labels, np.ndarray):
        labels = resize(labels, shape, is_mask=True)
    return resize(image, shape), labels


def rows_that_fit(images: int, short_side: int) -> np.ndarray:
    """As many rows as memory allows, evenly spaced so that every class keeps its share."""
    count = min(images, MOST_IMAGES, MOST_BYTES // (6 * short_side**2))
    return np.linspace(0, images - 1, count).round().astype(int)


class FitDataset(Dataset):
    """Yields a crop for the hider and a small view of the whole image for the task head.

    Args:
        short_side: The short side that images are resized to before they are cropped.
        crop: The crop's side.
        overview: The side of the view of the whole image.
    """

    def __init__(self, source: Source, short_side: int, crop: int, overview: int) -> None:
        self.source, self.short_side = source, short_side
        self.crop, self.overview = min(crop, short_side), min(overview, short_side)
        rows = rows_that_fit(len(source.samples), short_side).tolist()
        self._positions = {row: position for position, row in enumerate(rows)}
        samples = [source.samples[row] for row in rows]
        self.items = list(parallel_map(self._load, samples, "Loading a training sample"))

    def _load(self, sample: Sample) -> tuple[Labelled, Labelled]:
        with enough_memory(sample.path):
            image, labels = sample.read(decoded_before=True).pixels, self.source.labels(sample)
            return (
                shrink(image, labels, scaled_shape(image.shape, self.short_side)),
                shrink(image, labels, (self.overview, self.overview)),
            )

    def overviews(self, rows: Sequence[int]) -> Iterator[Labelled]:
        """Of any rows of the split. Those that are not in memory are read."""
        absent = [self.source.samples[row] for row in rows if row not in self._positions]
        read = parallel_map(lambda sample: self._load(sample)[1], absent, "Ranking images")
        for row in rows:
            yield self.items[self._positions[row]][1] if row in self._positions else next(read)

    def mean_image(self, shape: tuple[int, int]) -> np.ndarray:
        sample = self.items[:: max(1, len(self) // _MEAN_IMAGE_SAMPLE)]
        total = sum(cover(image, shape).astype(np.float32) for (image, _), _ in sample)
        return np.round(total / len(sample)).astype(np.uint8)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        (image, labels), (overview, overview_labels) = self.items[index]
        top, left = (np.random.randint(side - self.crop + 1) for side in image.shape[:2])
        window = np.s_[top : top + self.crop, left : left + self.crop]
        return dict(
            crops=image[window].copy(),
            crop_labels=labels[window].copy() if isinstance(labels, np.ndarray) else labels,
            overviews=overview.copy(),
            overview_labels=np.copy(overview_labels),
        )
