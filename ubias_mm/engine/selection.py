"""Choosing the images to mark, and how strongly each may be marked."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch.utils.data import default_collate

from ubias_mm.datasets.depth import HIGH_BYTE
from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.images import ImageFile, enough_memory
from ubias_mm.datasets.layouts import Source
from ubias_mm.datasets.marked_classes import check_marked_classes
from ubias_mm.datasets.reencode import as_reopened, encode_like
from ubias_mm.datasets.survey import Survey
from ubias_mm.errors import UbiasError
from ubias_mm.models import DWN
from ubias_mm.ranks import in_shares, shared_map
from ubias_mm.watermark.index import digest_pixels
from ubias_mm.watermark.key import Key

_LEAST_RANKED, _RANKED_FOR_EACH = 100_000, 20


def default_rate(task: str, images: int) -> float:
    """Enough for 5,000 marked images, within bounds that keep the cost in accuracy low."""
    least, most = (0.02, 0.25) if task == "cls" else (0.1, 0.5)
    return min(max(5000 / images, least), most)


def images_to_mark(rate: float, survey: Survey) -> int:
    return math.floor(rate * survey.open_to_selection.sum() + 1e-6)


def rows_to_rank(survey: Survey, wanted: int, chance: np.ndarray) -> np.ndarray:
    """All rows, or of a large split a sample by class that is many times the `wanted` images."""
    queues = queues_by_class(survey.index.labels, survey.open_to_selection, chance)
    counts = quotas(queues, max(_LEAST_RANKED, _RANKED_FOR_EACH * wanted))
    return np.concatenate([queue[:count] for queue, count in zip(queues, counts, strict=True)])


@torch.no_grad()
def task_losses(model: DWN, dataset: FitDataset, rows: np.ndarray) -> np.ndarray:
    """(images,) the task head's loss at these rows of the split, and NaN at the others."""
    model.eval()
    device = next(model.parameters()).device

    def losses_at(share: Sequence[int]) -> list[float]:
        views, found = dataset.overviews(share), []
        while batch := [(image.copy(), np.copy(labels)) for image, labels in islice(views, 256)]:
            images, labels = default_collate(batch)
            found += model.task_losses(images.to(device), labels.to(device)).tolist()
        return found

    losses = np.full(len(dataset.source.samples), np.nan)
    losses[rows] = in_shares(losses_at, rows.tolist())
    return losses


def queues_by_class(
    labels: np.ndarray, usable: np.ndarray, priority: np.ndarray
) -> list[np.ndarray]:
    """For each class with a usable image, its rows from the highest priority down, then NaN."""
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
    index, tried, missing = key.index, np.zeros(len(queues), int), wanted

    def calibrate(row: int) -> tuple[float, int]:
        sample = source.samples[row]
        with enough_memory(sample.path):
            file = sample.read(sound=True)
            strength, marked = mark_within_budget(key, file, row, source.labels(sample))
            if strength and file.shift != HIGH_BYTE:  # Its depth may read otherwise once marked.
                marked = ImageFile.decode(encode_like(file, marked), sample.path).pixels
            return strength, digest_pixels(marked)

    while rows := [r for q, t, m in zip(queues, tried, missing, strict=True) for r in q[t : t + m]]:
        strengths, digests = zip(*shared_map(calibrate, rows, "Fitting the budget"), strict=True)
        index.strengths[rows] = strengths
        released = np.array(digests, np.uint64)[np.nonzero(strengths)]
        index.released_digests = np.union1d(index.released_digests, released)
        tried += missing
        missing = wanted - [np.count_nonzero(index.strengths[queue]) for queue in queues]
    if missing.sum() * 2 > wanted.sum():
        raise UbiasError(
            f"{source.root or 'The dataset'}: only {(wanted - missing).sum():,} images of the "
            f"{wanted.sum():,} wanted can hold a mark at PSNR >= {key.budget.psnr} and SSIM >= "
            f"{key.budget.ssim}. Allow more distortion with --psnr and --ssim, or lower --rate."
        )
    check_marked_classes(key, source, (source.samples[r] for r in np.flatnonzero(index.strengths)))


def mark_within_budget(
    key: Key, file: ImageFile, row: int, labels: int | np.ndarray
) -> tuple[float, np.ndarray]:
    """`Budget.mark`, for the file as it would be reopened."""
    residual = key.residual(file.pixels, row, labels)
    return key.budget.mark(file.pixels, residual, partial(as_reopened, file))
