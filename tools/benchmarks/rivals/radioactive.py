"""Sablayrolles, Douze, Schmid and Jegou, "Radioactive data: tracing through training" (ICML 2020).

Each class has a secret direction in a pretrained network's last layer, and its marked images are
moved along it. The test is whether the suspect's class weights, carried over to that network's
features by a linear fit on unmarked images, point the same way.

The paper reads the suspect's weights and features. Fitting its logits gives the same weights, so
here that test is made from scores alone.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from classifiers import Images, read_split
from methods import Result
from public_network import features, side_for, stages
from scipy.stats import beta, combine_pvalues
from sklearn.linear_model import RidgeCV
from torchvision.transforms import Compose, RandomHorizontalFlip, RandomResizedCrop

from rivals.perturbing import Merit, Rival

_WIDTH, _MOST_QUERIES, _FEATURE_PENALTY = 512, 4000, 0.01


class Radioactive(Rival):
    def draw(self, classes: int, count: int, random: np.random.Generator) -> np.ndarray:
        directions = random.normal(size=(classes, _WIDTH))
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def merit(self, pixels: torch.Tensor, labels: np.ndarray, secret: np.ndarray) -> Merit:
        directions, side = pixels.new_tensor(secret[labels]), side_for(pixels.shape[2])
        augment = Compose([RandomResizedCrop(side, (0.5, 1)), RandomHorizontalFlip()])
        originals = stages(pixels, side)[-1]

        def alignment(residuals: torch.Tensor) -> torch.Tensor:
            moves = stages(augment((pixels + residuals).clamp(0, 255)), side)[-1] - originals
            return (moves * directions).sum() - _FEATURE_PENALTY * moves.norm(dim=1).sum()

        return alignment

    def probes(self, data: Path, folder: Path) -> Images:
        return _originals(data)

    def test(
        self, data: Path, folder: Path, scores: np.ndarray, budgets: Sequence[int | None]
    ) -> list[Result]:
        directions = np.load(folder / "secret.npz")["secret"]
        seen = _probes_features(data)
        logits = scores.astype(float) if scores.dtype == bool else np.log(scores + 1e-30)
        logits -= logits.mean(1, keepdims=True)
        found = []
        for budget in budgets:
            weights = RidgeCV(np.logspace(0, 5, 11)).fit(seen[:budget], logits[:budget]).coef_
            cosines = (weights * directions).sum(1) / (np.linalg.norm(weights, axis=1) + 1e-30)
            # Half of one plus the cosine with a random direction has this beta distribution.
            by_class = beta.sf((1 + cosines) / 2, (_WIDTH - 1) / 2, (_WIDTH - 1) / 2)
            found.append(dict(p=float(combine_pvalues(by_class)[1]), queries=len(seen[:budget])))
        return found


def _originals(data: Path) -> Images:
    images = read_split(data, "train")[0]
    return [
        images[row] for row in np.random.default_rng(0).permutation(len(images))[:_MOST_QUERIES]
    ]


@cache
def _probes_features(data: Path) -> np.ndarray:
    return features(_originals(data))[-1]
