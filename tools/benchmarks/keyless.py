"""How a cheat who knows the method, but has no key, looks for the changed images."""

from pathlib import Path

import cv2
import numpy as np
from classifiers import Images, read_split
from public_network import CONVNEXT, RESNET, features
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Suspicions = dict[str, np.ndarray]
"""For each search, (images,) a figure that is higher for an image that seems changed."""


def changed_images(data: Path, marked: Path, split: str) -> np.ndarray:
    pairs = zip(read_split(data, split)[0], read_split(marked, split)[0], strict=True)
    return np.array([not np.array_equal(*pair) for pair in pairs])


def search(marked: Path, data: Path, practice: Path) -> Suspicions:
    """`practice` is the cheat's own release of the split val of `data`, under its own key."""
    images, labels = read_split(marked, "train")
    seen = _Seen(images, RESNET)
    regression = make_pipeline(StandardScaler(), LogisticRegression(alpha=100, max_iter=1000))
    shares = cross_val_predict(regression, seen.stages[-1], labels, method="predict_proba")
    return {
        "hardness": -logit(shares[np.arange(len(labels)), labels]),
        "fragility": seen.fragility[:, 2:4].sum(1),
        "detector": _detect(seen, data, practice),
        # The twins are made to hide from the ResNet, and `fit` has never seen this network.
        "convnext detector": _detect(_Seen(images, CONVNEXT), data, practice),
    }


def _detect(seen: _Seen, data: Path, practice: Path) -> np.ndarray:
    # With the originals too, the detector sees each changed image both ways.
    examples = [_Seen(read_split(folder, "val")[0], seen.network) for folder in (practice, data)]
    changed = changed_images(data, practice, "val")
    regression = LogisticRegression(alpha=10, class_weight="balanced", max_iter=1000)
    detector = make_pipeline(StandardScaler(), regression).fit(
        np.concatenate([example.clues for example in examples]),
        np.concatenate([changed, np.zeros_like(changed)]),
    )
    return detector.decision_function(seen.clues)


def times_chance(suspicion: np.ndarray, changed: np.ndarray) -> float:
    """Of as many images as were changed, the most suspect: how many are, over what chance gives."""
    return float(changed[np.argsort(-suspicion)[: changed.sum()]].mean() / changed.mean())


class _Seen:
    """Images' features, and how far a median filter moves them in each stage."""

    def __init__(self, images: Images, network: str) -> None:
        self.network, self.stages = network, features(images, network)
        smoothed = features([cv2.medianBlur(image, 3) for image in images], network)
        moves = [(a - b) / a.std(0).clip(1e-3) for a, b in zip(self.stages, smoothed, strict=True)]
        self.fragility = np.stack([np.log(np.square(move).mean(1) + 1e-9) for move in moves], 1)
        self.clues = np.hstack([*self.stages[:4], *moves[:3], self.fragility])
