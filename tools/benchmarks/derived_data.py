"""The scoreboard's datasets that are made from others."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import filelock
import numpy as np
from layout_writers import WRITERS
from PIL import Image

VOC_PERSON = 15


def two_flowers(data: Path, out: Path) -> None:
    for split in ("train", "val"):
        for name in ("roses", "tulips"):
            shutil.copytree(data / "flowers" / split / name, out / split / name)


def few_flowers(data: Path, out: Path) -> None:
    shutil.copytree(data / "flowers/val", out / "val")
    for folder in (data / "flowers/train").iterdir():
        (target := out / "train" / folder.name).mkdir(parents=True)
        paths = sorted(folder.iterdir())
        for number in range(60):
            shutil.copy(paths[number * len(paths) // 60], target)


def fifth_of_flowers(data: Path, out: Path) -> None:
    """The owner has every fifth image. The others are in `others`, for a cheat to add."""
    shutil.copytree(data / "flowers/val", out / "val")
    for number, path in enumerate(sorted(data.glob("flowers/train/*/*"))):
        folder = out / ("others" if number % 5 else "train") / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)


def fashion_as_jpeg(data: Path, out: Path) -> None:
    for path in (data / "fashion-mnist").glob("t*/*/*.png"):
        target = out / path.relative_to(data / "fashion-mnist").with_suffix(".jpg")
        target.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).save(target, quality=90)


def person_against_the_rest(data: Path, out: Path) -> None:
    shutil.copytree(data / "voc2007", out, ignore=shutil.ignore_patterns("SegmentationObject"))
    for path in (out / "SegmentationClass").iterdir():
        mask = np.asarray(Image.open(path))
        path.unlink()
        Image.fromarray(np.where(mask == 255, mask, mask == VOC_PERSON)).save(path)
    (out / "classes.txt").write_text("background\nperson\n")


def few_people(data: Path, out: Path) -> None:
    """170 images to train on, those with a person first."""
    person_against_the_rest(data, out)

    def is_empty(name: str) -> bool:
        return 1 not in np.asarray(Image.open(out / f"SegmentationClass/{name}.png"))

    names = (listed := out / "ImageSets/Segmentation/trainval.txt").read_text().split()
    listed.unlink()
    listed.write_text("\n".join(sorted(names, key=is_empty)[:170]) + "\n")


def flowers_as(layout: str, data: Path, out: Path) -> None:
    for split in ("train", "val"):
        paths = sorted(data.glob(f"flowers/{split}/*/*"))
        WRITERS[layout]([(path.read_bytes(), path.parent.name) for path in paths], out, split)


DERIVED: dict[str, Callable[[Path, Path], None]] = {
    "flowers-csv": partial(flowers_as, "csv"),
    "flowers-parquet": partial(flowers_as, "parquet"),
    "two-flowers": two_flowers,
    "300-flowers": few_flowers,
    "fifth-of-flowers": fifth_of_flowers,
    "fashion-mnist-jpeg": fashion_as_jpeg,
    "voc2007-person": person_against_the_rest,
    "170-people": few_people,
}


def dataset(name: str, data: Path, out: Path) -> Path:
    """The folder in `data`, or else one in `out` that is made on first use."""
    if name not in DERIVED:
        return data / name
    with filelock.FileLock(out / f"{name}.lock"):
        if not (out / name).exists():
            shutil.rmtree(draft := out / f"{name}.draft", ignore_errors=True)
            DERIVED[name](data, draft)
            draft.rename(out / name)
    return out / name
