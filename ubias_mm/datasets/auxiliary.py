"""Auxiliary sets: the pictures whose classes the paper uses as marks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torchvision.datasets import MNIST, FashionMNIST
from torchvision.datasets.mnist import read_image_file, read_label_file

from ubias_mm.datasets.images import as_three_channels, cover
from ubias_mm.datasets.layouts import Sample, read_source
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import check_all, on_first_rank

NAMED_SETS = {"fashion-mnist": FashionMNIST, "mnist": MNIST}
DOWNLOADS = Path("~/.cache/ubias_mm")
_IDX_IMAGES, _IDX_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
_MOST_A_CLASS, _MOST_BYTES = 6000, 2**28

Pictures = list[np.ndarray] | list[Sample]


def load_auxiliary(
    sets: str | Path | Sequence[str | Path], classes: int | None, side: int
) -> np.ndarray:
    """(classes, pictures, side, side, 3) uint8. A small class repeats its pictures.

    Args:
        sets: Each is "fashion-mnist", "mnist", a folder of their idx files, or a classification
            dataset such as a folder per class. Their classes follow one another.
        classes: Keep only this many, from the first.
    """
    names = [str(sets)] if isinstance(sets, str | Path) else list(map(str, sets))
    by_class = [pictures for name in names for pictures in _classes_of(name) if pictures]
    if not 2 <= (len(by_class) if classes is None else classes) <= len(by_class):
        raise UbiasError(
            f"{', '.join(names)}: there are {len(by_class)} auxiliary classes with pictures. Use "
            "at least two, and no more than there are."
        )
    by_class = by_class[:classes]
    affordable = max(1, _MOST_BYTES // (len(by_class) * 3 * side**2))
    count = min(max(map(len, by_class)), _MOST_A_CLASS, affordable)

    def load(picture: np.ndarray | Sample) -> np.ndarray:
        pixels = picture.read().pixels if isinstance(picture, Sample) else picture
        return _square(as_three_channels(pixels), side)

    chosen = [pictures[number % len(pictures)] for pictures in by_class for number in range(count)]
    loaded = check_all(load, chosen, "Reading the auxiliary set", "Repair or remove them.")
    return np.stack(loaded).reshape(len(by_class), count, side, side, 3)


def _classes_of(name: str) -> Sequence[Pictures]:
    folder = Path(name).expanduser()
    if name.casefold() in NAMED_SETS and not folder.exists():
        folder = on_first_rank(lambda: _download(name.casefold()))
    if (folder / _IDX_IMAGES).is_file():
        try:
            images = read_image_file(str(folder / _IDX_IMAGES)).numpy()
            labels = read_label_file(str(folder / _IDX_LABELS)).numpy()
            return [list(images[labels == label]) for label in np.unique(labels)]
        except (OSError, RuntimeError, ValueError, TypeError, AssertionError, IndexError) as error:
            raise UbiasError(
                f"{folder}: its idx files cannot be read ({error}). Download them again."
            ) from error
    source = read_source(folder)
    if source.task != "cls":
        raise UbiasError(f"{name}: an auxiliary set needs class labels. Give a folder per class.")
    by_class: list[list[Sample]] = [[] for _ in source.classes]
    for sample in source.samples:
        by_class[sample.label].append(sample)
    return by_class


def _download(name: str) -> Path:
    try:
        return Path(NAMED_SETS[name](DOWNLOADS.expanduser(), download=True).raw_folder)
    except (OSError, RuntimeError) as error:
        raise UbiasError(
            f"{name}: the auxiliary set cannot be downloaded. Offline, give --auxiliary a folder "
            f"with its {_IDX_IMAGES} and {_IDX_LABELS}, or a folder per class."
        ) from error


def _square(pixels: np.ndarray, side: int) -> np.ndarray:
    """The paper pads 28 pixels to 32. Other sizes are cropped and resized."""
    if pixels.shape[:2] == (28, 28) and side >= 32:
        pixels = np.pad(pixels, ((2, 2), (2, 2), (0, 0)))
    return cover(pixels, (side, side))
