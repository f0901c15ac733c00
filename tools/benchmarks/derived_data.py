"""The scoreboard's datasets that are made from others."""

import shutil
from collections.abc import Callable
from pathlib import Path

import filelock
from PIL import Image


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


def fashion_as_jpeg(data: Path, out: Path) -> None:
    for path in (data / "fashion-mnist").glob("t*/*/*.png"):
        target = out / path.relative_to(data / "fashion-mnist").with_suffix(".jpg")
        target.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).save(target, quality=90)


DERIVED: dict[str, Callable[[Path, Path], None]] = {
    "two-flowers": two_flowers,
    "300-flowers": few_flowers,
    "fashion-mnist-jpeg": fashion_as_jpeg,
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
