"""The DWN's training data: a bounded sample of the split, held in memory."""

from typing import Any

import numpy as np
from torch.utils.data import Dataset

from ubias_mm.datasets.images import resize, scaled_shape
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.parallel import parallel_map

MOST_BYTES = 2**30
MOST_IMAGES = 100_000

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
        reference: The short side that images are resized to before they are cropped.
        crop: The crop's side.
        overview: The side of the view of the whole image.
    """

    def __init__(self, source: Source, reference: int, crop: int, overview: int) -> None:
        self.source, self.reference = source, reference
        self.crop, self.overview = min(crop, reference), min(overview, reference)
        samples = [source.samples[row] for row in rows_that_fit(len(source.samples), reference)]
        self.items = list(parallel_map(self._load, samples, "Loading a training sample"))

    def _load(self, sample: Sample) -> tuple[Labelled, Labelled]:
        image, labels = sample.read().pixels, self.source.labels(sample)
        return (
            shrink(image, labels, scaled_shape(image.shape, self.reference)),
            shrink(image, labels, (self.overview, self.overview)),
        )

    def load_overview(self, sample: Sample) -> Labelled:
        return shrink(sample.read().pixels, self.source.labels(sample), (self.overview,) * 2)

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
