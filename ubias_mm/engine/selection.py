"""Choosing the images to mark, and how strongly each may be marked."""

import math
from itertools import islice

import numpy as np
import torch
from torch.utils.data import default_collate

from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.images import ImageFile
from ubias_mm.datasets.layouts import Source
from ubias_mm.datasets.reencode import as_reopened
from ubias_mm.errors import UbiasError
from ubias_mm.models import DWN
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark.embedding import add_residual
from ubias_mm.watermark.key import Key

WEAKEST = 0.25
"""An image that keeps less of the full mark than this is passed over."""

_ATTEMPTS = 8


def default_rate(task: str, images: int) -> float:
    """Enough for 5,000 marked images, within bounds that keep the cost in accuracy low."""
    least, most = (0.02, 0.25) if task == "cls" else (0.1, 0.5)
    return min(max(5000 / images, least), most)


@torch.no_grad()
def task_losses(model: DWN, dataset: FitDataset) -> np.ndarray:
    """(images,) the task head's loss on every image of the split."""
    model.eval()
    device = next(model.parameters()).device
    views = parallel_map(dataset.load_overview, dataset.source.samples, "Ranking images")
    losses = []
    while batch := [(image.copy(), np.copy(labels)) for image, labels in islice(views, 256)]:
        images, labels = default_collate(batch)
        losses.append(model.task_losses(images.to(device), labels.to(device)).cpu().numpy())
    return np.concatenate(losses)


def queues_by_class(
    labels: np.ndarray, usable: np.ndarray, priority: np.ndarray
) -> list[np.ndarray]:
    """For each class with a usable image, its rows from the highest priority down."""
    rows = np.flatnonzero(usable)
    rows = rows[np.lexsort((-priority[rows], labels[rows]))]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)


def quotas(queues: list[np.ndarray], total: int) -> np.ndarray:
    """Split `total` over the classes by their size, with one for each if that is possible."""
    sizes = np.array([len(queue) for queue in queues])
    if total >= sizes.sum():
        return sizes
    first = int(total >= len(queues))
    shares = (sizes - first) * (total - first * len(queues)) / (sizes - first).sum()
    counts = shares.astype(int) + first
    counts[np.argsort(-(shares % 1), kind="stable")[: total - counts.sum()]] += 1
    return counts


def select(key: Key, source: Source, queues: list[np.ndarray], wanted: np.ndarray) -> None:
    """Set the strengths in the key's index, going down each queue until its quota is met."""
    strengths, tried = key.index.strengths, np.zeros(len(queues), int)
    missing = wanted

    def strength_of(row: int) -> float:
        sample = source.samples[row]
        return mark_within_budget(key, sample.read(), row, source.labels(sample))[0]

    while rows := [r for q, t, m in zip(queues, tried, missing, strict=True) for r in q[t : t + m]]:
        strengths[rows] = list(parallel_map(strength_of, rows, "Fitting the budget"))
        tried += missing
        missing = wanted - [np.count_nonzero(strengths[queue]) for queue in queues]
    if key.index.num_marked * 2 < wanted.sum():
        raise UbiasError(
            f"{source.root or 'The dataset'}: only {key.index.num_marked:,} images of the "
            f"{wanted.sum():,} wanted can hold a mark at PSNR >= {key.budget.psnr} and SSIM >= "
            f"{key.budget.ssim}. Allow more distortion with --psnr and --ssim, or lower --rate."
        )


def mark_within_budget(
    key: Key, file: ImageFile, row: int, labels: int | np.ndarray
) -> tuple[float, np.ndarray]:
    """The strength, at most 1, that keeps the reopened file within the budget, and its pixels.

    The strength is 0, and the pixels are the original's, if too little of the mark is left.
    """
    residual, strength = key.residual(file.pixels, row, labels), 1.0
    for attempt in range(_ATTEMPTS):
        marked = as_reopened(file, add_residual(file.pixels, residual, strength))
        spent = key.budget.spent(file.pixels, marked)
        if spent <= 1:
            # Rounding, clipping and the codec may each have eaten the mark.
            change = marked.astype(np.float32) - file.pixels
            if (change * residual).sum() > WEAKEST * np.square(residual).sum():
                return strength, marked
            break
        strength *= (0.99 - 0.01 * attempt) / math.sqrt(spent)
    return 0.0, file.pixels
