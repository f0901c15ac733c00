"""Huang, Gong and Reiter, "A General Framework for Data-Use Auditing of ML Models" (CCS 2024).

An image has two versions, x + d and x - d, which are far apart in a pretrained network's last
layer. One is published at random. The test counts the pairs whose published version has the lower
modified entropy, from scores averaged over up to 16 augmented queries.

The paper's test is sequential, and pays for its looks. Here it is the plain binomial one, which
gives a smaller p-value for the same answers.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from classifiers import Images, read_split
from methods import Result
from public_network import side_for, stages
from scipy.stats import binom

from rivals.perturbing import Merit, Rival, enlarged
from ubias_mm.watermark.embedding import add_residual

_VIEWS, _CROP_SIDE, _SUREST = 16, 0.9, 1e-30


class Huang(Rival):
    signs = (-1, 1)

    def draw(self, classes: int, count: int, random: np.random.Generator) -> np.ndarray:
        return random.choice([-1, 1], count)

    def sign(self, secret: np.ndarray, place: int) -> int:
        return int(secret[place])

    def merit(self, pixels: torch.Tensor, labels: np.ndarray, secret: np.ndarray) -> Merit:
        def distance(residuals: torch.Tensor) -> torch.Tensor:
            both = torch.cat([pixels + residuals, pixels - residuals]).clamp(0, 255)
            return (
                torch.sub(*stages(both, side_for(pixels.shape[2]))[-1].chunk(2)).norm(dim=1).sum()
            )

        return distance

    def probes(self, data: Path, folder: Path) -> Images:
        """View by view: plain, mirrored, then crops. Both versions get the same ones."""
        stored, images = np.load(folder / "secret.npz"), read_split(data, "train")[0]
        versions = [
            add_residual(images[row], sign * enlarged(residual, images[row]), 1)
            for row, residual in zip(stored["rows"], stored["residuals"], strict=True)
            for sign in self.signs
        ]
        return [_view(image, number) for number in range(_VIEWS) for image in versions]

    def test(
        self, data: Path, folder: Path, scores: np.ndarray, budgets: Sequence[int | None]
    ) -> list[Result]:
        stored = np.load(folder / "secret.npz")
        truths, found = stored["labels"], []
        for budget in budgets:
            asked = min(budget or len(scores), len(scores)) // 2
            pairs, views = min(asked, len(truths)), max(1, asked // len(truths))
            means = scores.reshape(_VIEWS, len(truths), 2, -1)[:views, :pairs].mean(0, dtype=float)
            gains = (
                np.diff(_modified_entropy(means, truths[:pairs]))[:, 0] * -stored["secret"][:pairs]
            )
            p_value = binom.sf((gains > 0).sum() - 1, np.count_nonzero(gains), 0.5)
            found.append(dict(p=float(p_value), queries=2 * pairs * views))
        return found


def _view(image: np.ndarray, number: int) -> np.ndarray:
    if number >= 2:
        height, width = (round(_CROP_SIDE * length) for length in image.shape[:2])
        spare = np.subtract(image.shape[:2], (height, width))
        top, left = np.random.default_rng(number).integers(spare + 1)
        image = image[top : top + height, left : left + width]
    return cv2.flip(image, 1) if number % 2 else image


def _modified_entropy(shares: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """(pairs, 2), as Song and Mittal (2021) define it."""
    own = truths[:, None, None] == np.arange(shares.shape[2])
    errors = np.where(own, np.where(own, 0, shares).sum(2, keepdims=True), shares)
    return -(errors * np.log1p(-errors.clip(_SUREST, 1 - 1e-15))).sum(2)
