"""Choosing the images to change: how many, the hardest of each class, if they keep the budget."""

import math
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import torch
from torch.utils.data import default_collate

from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.survey import Survey
from ubias_mm.errors import UbiasError
from ubias_mm.models import DWN
from ubias_mm.ranks import in_shares
from ubias_mm.watermark.quality import Budget


def default_rate(task: str, images: int, twins: int) -> float:
    """Enough for 5,000 changed images, within bounds that keep the cost in accuracy low.

    Class marks need a quarter of a small dataset, and the `twins` come on top. With masks,
    200 twins are enough.
    """
    least, most = (0.02, 0.25 + twins / images) if task == "cls" else (0.1, max(0.5, 200 / images))
    return min(max(5000 / images, least), most, 0.8)


def images_to_mark(rate: float, survey: Survey) -> int:
    return math.floor(rate * survey.open_to_selection.sum() + 1e-6)


def prefer_objects(survey: Survey, count: int) -> None:
    """Leave only as many empty masks markable as `count` needs: their twins show little."""
    needed = max(0, count - int((survey.markable & survey.has_objects).sum()))
    survey.markable[np.flatnonzero(survey.markable & ~survey.has_objects)[needed:]] = False


def sample_by_class(
    labels: np.ndarray, usable: np.ndarray, count: int, order: np.ndarray
) -> np.ndarray:
    """`count` of the usable rows, or all. Every class keeps its share."""
    queues = queues_by_class(labels, usable, order)
    counts = quotas(list(map(len, queues)), count)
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


def quotas(class_sizes: Sequence[int] | np.ndarray, total: int) -> np.ndarray:
    """Split `total` over the classes by their size, with one for each if that is possible."""
    sizes = np.array(class_sizes)
    if total >= sizes.sum():
        return sizes
    first = np.minimum(sizes, int(total >= np.count_nonzero(sizes)))
    shares = (sizes - first) * (total - first.sum()) / (sizes - first).sum()
    counts = shares.astype(int) + first
    counts[np.argsort(-(shares % 1), kind="stable")[: total - counts.sum()]] += 1
    return counts


def fill_quotas(
    queues: Sequence[np.ndarray], wanted: np.ndarray, attempt: Callable[[list[int]], list[int]]
) -> int:
    """Go down each queue until its quota is met, and return how many rows were taken.

    Args:
        attempt: Takes rows, and returns those that it could change.
    """
    tried, missing = np.zeros(len(queues), int), wanted.copy()
    while rows := [r for q, t, m in zip(queues, tried, missing, strict=True) for r in q[t : t + m]]:
        taken = set(attempt(list(map(int, rows))))
        for place, queue in enumerate(queues):
            turn = queue[tried[place] : tried[place] + missing[place]].tolist()
            tried[place] += len(turn)
            missing[place] -= len(taken.intersection(turn))
    return int((wanted - missing).sum())


def require_half(taken: int, wanted: int, what: str, survey: Survey, budget: Budget) -> None:
    if 2 * taken < wanted:
        raise UbiasError(
            f"{survey.source.root or 'The dataset'}: only {taken:,} images of the {wanted:,} "
            f"wanted can hold {what} at PSNR >= {budget.psnr} and SSIM >= {budget.ssim}. Allow "
            "more distortion with --psnr and --ssim, or lower --rate."
        )
