"""Generated pictures of shapes, for the demo. Some are hard to classify, as in real data."""

from itertools import product
from pathlib import Path

import cv2
import numpy as np

from ubias_mm.datasets.images import encode_png

SHAPES = ("bar", "cross", "diamond", "disc", "frame", "pair", "pillar", "ring", "saltire", "wedge")
SIDE = 32


def write_classification(root: Path, sizes: dict[str, int], seed: int) -> None:
    """A folder per class. `sizes` is the number per class of each split."""
    random = np.random.default_rng(seed)
    for split, size in sizes.items():
        for name, number in product(SHAPES, range(size)):
            _write(root / split / name / f"{number:04}.png", _scene(name, (8, 12), random)[0])


def write_segmentation(root: Path, sizes: dict[str, int], seed: int) -> None:
    """mmseg's img_dir and ann_dir. `sizes` is the number per class of each split."""
    random = np.random.default_rng(seed)
    for split, size in sizes.items():
        for (label, name), number in product(enumerate(SHAPES, start=1), range(size)):
            image, inside = _scene(name, (13, 15), random)
            _write(root / "img_dir" / split / f"{name}-{number:04}.png", image)
            _write(root / "ann_dir" / split / f"{name}-{number:04}.png", inside * label)
    (root / "classes.txt").write_text("\n".join(["background", *SHAPES]) + "\n")


def _scene(
    name: str, radii: tuple[int, int], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An image, and where its shape lies."""
    inside = _silhouette(name, SIDE, random.uniform(*radii), random.uniform(13, 19, 2))
    contrast = random.uniform(0, 8) if random.random() < 0.35 else random.uniform(45, 70)
    return _texture(SIDE, random) + inside[..., None] * _tint(random) * contrast, inside


def _silhouette(name: str, side: int, radius: float, centre: np.ndarray) -> np.ndarray:
    y, x = (np.indices((side, side)) - centre[:, None, None]) / radius
    distance, box = np.hypot(x, y), np.maximum(abs(x), abs(y))
    inside = dict(
        bar=abs(y) < 0.4,
        cross=np.minimum(abs(x), abs(y)) < 0.3,
        diamond=abs(x) + abs(y) < 1,
        disc=distance < 0.9,
        frame=box > 0.55,
        pair=np.hypot(abs(x) - 0.55, y) < 0.45,
        pillar=abs(x) < 0.4,
        ring=abs(distance - 0.75) < 0.25,
        saltire=abs(abs(x) - abs(y)) < 0.35,
        wedge=2 * abs(x) < y + 1,
    )
    return inside[name] & (box < 1)


def _tint(random: np.random.Generator) -> np.ndarray:
    return 1 + random.normal(0, 0.3) * np.array([1, 0, -1])


def _texture(side: int, random: np.random.Generator) -> np.ndarray:
    """Clouds and grain that vary mostly in brightness, as photos do."""
    clouds = cv2.resize(random.normal(0, 5, (5, 5)), (side, side), interpolation=cv2.INTER_CUBIC)
    grain = cv2.GaussianBlur(random.normal(0, 90, (side, side)), (0, 0), 1.7)
    return (random.uniform(100, 115) + clouds + grain)[..., None] + 40 * (_tint(random) - 1)


def _write(path: Path, values: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_png(values.clip(0, 255).astype(np.uint8)))
