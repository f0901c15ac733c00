"""What someone who knows the method, but has no key, can learn of hidden labels."""

from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.optimize import linear_sum_assignment

import ubias_mm
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.pipelines import load_config, packaged_config
from ubias_mm.models import FringeHider
from ubias_mm.models.hiders.base import GREEN_MAGENTA


def leaked_labels(folder: Path) -> str:
    """Find the images whose tint follows their edges. The key only scores the result."""
    key = ubias_mm.Key.load(folder / "owner.key")
    samples, marked = (
        read_source(folder / "marked", key.split).samples,
        key.class_marks.changed(key),
    )
    settings = load_config(packaged_config("dwn/default_cls.py")).model.hider
    hider = FringeHider(settings.scale, num_marks=10, amplitude=1, short_side=32)
    hider.start_from(b"a guess")

    def tints(image: np.ndarray) -> np.ndarray:
        """How much of each pair's fringe best explains the image's green-magenta."""
        fringes = [hider.export().residual(image, mark, ()) for mark in range(0, 10, 2)]
        inputs = (np.stack(fringes) @ GREEN_MAGENTA).reshape(len(fringes), -1).T
        tint = (image @ GREEN_MAGENTA).ravel()
        return np.linalg.lstsq(inputs, tint - tint.mean())[0]

    features = np.stack([tints(sample.read().pixels) for sample in samples])
    found = np.argsort(-np.linalg.norm(features, axis=1))[: marked.sum()]
    features = features[found] / np.linalg.norm(features[found], axis=1, keepdims=True)
    _, clusters = kmeans2(features, 10, iter=50, minit="++", seed=0)
    table = np.zeros((10, len(key.classes)), int)
    np.add.at(table, (clusters, key.index.labels[found]), 1)
    right = table[linear_sum_assignment(table, maximize=True)].sum()
    return (
        f"Of the {len(found):,} images that look most marked, {marked[found].mean():.0%} are "
        f"(chance: {marked.mean():.0%}). With each cluster named rightly, {right / len(found):.0%} "
        f"of them get their label, which is {right / len(samples):.0%} of the split."
    )
