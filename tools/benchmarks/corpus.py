"""As many distinct images as a speed benchmark needs, made from real ones."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ubias_mm.datasets.folders import image_paths
from ubias_mm.datasets.images import ImageFile, cover
from ubias_mm.parallel import parallel_map

CLASSES = 10
_PHOTO = (375, 500)
_ORIGINALS = 500


@dataclass(frozen=True)
class Size:
    """Small images are PNGs, as CIFAR-10's folders are. Photos are JPEGs at quality 95."""

    name: str
    shape: tuple[int, int]

    @property
    def is_photo(self) -> bool:
        return self.shape[0] >= _PHOTO[0]


SMALL, PHOTO, LARGE = Size("32x32", (32, 32)), Size("500x375", _PHOTO), Size("12 MP", (3000, 4000))


def write_corpus(originals: Path, root: Path, size: Size, count: int) -> Path:
    """A folder per class of shifted originals. A large image is a mosaic of photos."""
    if root.exists():
        return root
    paths, piece = image_paths(originals), _PHOTO if size.is_photo else size.shape
    pieces = [
        cover(ImageFile.read(p).pixels, piece) for p in paths[:: -(-len(paths) // _ORIGINALS)]
    ]
    draft, grid = root.with_suffix(".draft"), size.shape[0] // piece[0]
    for label in range(CLASSES):
        (draft / str(label)).mkdir(parents=True, exist_ok=True)

    def write(number: int) -> None:
        turn, first = divmod(number, len(pieces))
        chosen = (first + np.arange(grid**2).reshape(grid, grid)) % len(pieces)
        pixels = cv2.vconcat([cv2.hconcat([pieces[index] for index in row]) for row in chosen])
        # Photos that differ by a few pixels are near-duplicates, which `fit` leaves unmarked.
        shifts = 10 if size.is_photo else 32
        steps = np.add(divmod(turn, shifts), 1) * size.shape // shifts
        pixels = np.roll(pixels, steps, (0, 1))
        name = f"{number}.jpg" if size.is_photo else f"{number}.png"
        Image.fromarray(pixels).save(f"{draft}/{number % CLASSES}/{name}", quality=95)

    list(parallel_map(write, range(count), "Writing images"))
    return draft.rename(root)
