"""Generated pictures of shapes, for the demo. Some are too faint to classify, as in real data."""

from pathlib import Path

import cv2
import numpy as np

from ubias_mm.datasets.images import encode_png

SHAPES = ("bar", "cross", "diamond", "disc", "frame", "pair", "pillar", "ring", "saltire", "wedge")
SEGMENT_CLASSES = ("background", *SHAPES[:8])


def write_classification(root: Path, sizes: dict[str, int], seed: int, classes: int = 10) -> None:
    """32x32 images in a folder per class. `sizes` is the number per class of each split."""
    random = np.random.default_rng(seed)
    for split, size in sizes.items():
        for name in SHAPES[:classes]:
            (root / split / name).mkdir(parents=True)
            for number in range(size):
                shape = _silhouette(name, 32, random.uniform(8, 12), random.uniform(13, 19, 2))
                contrast = (
                    random.uniform(0, 12) if random.random() < 0.2 else random.uniform(45, 90)
                )
                image = _texture(32, random) + shape[..., None] * _tint(random) * contrast
                _write(root / split / name / f"{number:04}.png", image)


def write_segmentation(root: Path, sizes: dict[str, int], seed: int) -> None:
    """64x64 scenes in mmseg's img_dir and ann_dir. Colour hints at a shape's class."""
    random = np.random.default_rng(seed)
    for split, size in sizes.items():
        for folder in ("img_dir", "ann_dir"):
            (root / folder / split).mkdir(parents=True)
        for number in range(size):
            image, mask = _texture(64, random) - 25, np.zeros((64, 64), np.uint8)
            for label in random.integers(1, len(SEGMENT_CLASSES), 2):
                centre, radius = random.uniform(12, 52, 2), random.uniform(20, 28)
                inside = _silhouette(SEGMENT_CLASSES[label], 64, radius, centre)
                angle = 2 * np.pi * (label + random.normal(0, 0.7)) / (len(SEGMENT_CLASSES) - 1)
                colour = 35 * np.cos(angle + np.array([0, 2.1, 4.2])) + 35
                image[inside], mask[inside] = (_texture(64, random) + colour)[inside], label
            _write(root / "img_dir" / split / f"{number:04}.png", image)
            _write(root / "ann_dir" / split / f"{number:04}.png", mask)
    (root / "classes.txt").write_text("\n".join(SEGMENT_CLASSES) + "\n")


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
    clouds = cv2.resize(random.normal(0, 14, (5, 5)), (side, side), interpolation=cv2.INTER_CUBIC)
    grain = cv2.GaussianBlur(random.normal(0, 90, (side, side)), (0, 0), 1.5)
    return (random.uniform(85, 125) + clouds + grain)[..., None] + 40 * (_tint(random) - 1)


def _write(path: Path, values: np.ndarray) -> None:
    path.write_bytes(encode_png(values.clip(0, 255).astype(np.uint8)))
