"""Telling from a few files whether a folder is a key's dataset, or a release of it.

A key holds no paths. So this looks only where a layout would keep the split's images, and a
folder that merely has the dataset somewhere below it is not taken for it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ubias_mm.datasets.images import ImageFile, is_image_name, read_bytes
from ubias_mm.datasets.parquet import Cell
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.index import digest_file, digest_pixels
from ubias_mm.watermark.key import Key

_IMAGE_FOLDERS = re.compile(r"jpegimages|img_dir|leftimg8bit|images?|imgs?", re.IGNORECASE)
_LISTED_PATH = re.compile(r'"?(.+?)"?[\s,;]+"?\d+"?')
_MOST_ENTRIES, _MOST_FOLDERS, _MOST_IMAGES = 5000, 8, 4


def dataset_around(path: str | Path, key: Key) -> Path | None:
    """The folder at or above `path` that is the key's dataset or a release of it, if any."""
    places = [Path(resolve(path)) for resolve in (os.path.abspath, os.path.realpath)]
    folders = dict.fromkeys(folder for place in places for folder in (place, *place.parents))
    return next((folder for folder in folders if _is_dataset(folder, key)), None)


def _is_dataset(folder: Path, key: Key) -> bool:
    inside = _entries(folder, folders=True)
    if key.columns and os.path.isfile(labels := folder / str(key.columns.file)):
        if labels.suffix.lower() != ".parquet":
            return any(_has_known(_images(place, 2), key) for place in (labels.parent, *inside))
        with suppress(UbiasError, IndexError, KeyError):
            return _has_known([Path(Cell(str(labels), str(key.columns.image), 0).path)], key)
    splits = [path for path in inside if path.name.casefold() == key.split.casefold()]
    if key.task == "seg":
        return any(_has_known(_images(place), key) for place in _places(folder, inside, key.split))
    names = set(key.classes)
    classes = [path for path in inside if path.name in names][:_MOST_FOLDERS]
    # One folder with a class's name may be chance.
    known = (path for path in classes if _has_known(_images(path, depth=2), key))
    return (
        len(list(islice(known, 2))) == 2
        or any(_has_known(_images(split, depth=2), key) for split in splits)
        or _has_known(_listed_images(folder, inside, key.split), key)
    )


def _places(folder: Path, inside: list[Path], split: str) -> Iterator[Path]:
    """Where a segmentation dataset with this root would keep its images."""
    for path in inside:
        name = path.name.casefold()
        if name == split.casefold() or folder.name.casefold() == "vocdevkit":
            yield from (p for p in _entries(path, True) if _IMAGE_FOLDERS.fullmatch(p.name))
        if _IMAGE_FOLDERS.fullmatch(name.replace(split.casefold(), "").strip("_-")):
            yield path
            for part in _entries(path, folders=True):
                if part.name.casefold().startswith(split.casefold()):
                    yield from (part, *_entries(part, folders=True)[:_MOST_FOLDERS])


def _listed_images(folder: Path, inside: list[Path], split: str) -> Iterator[Path]:
    """The first images of an annotation file whose paths start from this folder."""
    for parent in (folder, *inside[:64]):
        for suffix in (".txt", ".csv"):
            with suppress(OSError, ValueError):
                if not (listed := parent / (split + suffix)).is_file():
                    continue
                with listed.open(encoding="utf-8-sig") as file:
                    lines = file.read(2000).splitlines()[:_MOST_IMAGES]
                for match in filter(None, map(_LISTED_PATH.fullmatch, lines)):
                    for prefix in ("", split, "images"):
                        image = folder / prefix / match[1].replace("\\", "/")
                        if image.is_relative_to(folder) and image.is_file():
                            yield image


def _entries(folder: Path, folders: bool) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            visible = (e for e in islice(entries, _MOST_ENTRIES) if not e.name.startswith("."))
            return sorted(Path(e.path) for e in visible if (e.is_dir() if folders else e.is_file()))
    except OSError:
        return []


def _images(folder: Path, depth: int = 0) -> Iterator[Path]:
    """A few from each folder, spread out, since one folder may hold several splits."""
    images = [path for path in _entries(folder, folders=False) if is_image_name(path.name)]
    yield from images[:: max(1, len(images) // (_MOST_IMAGES if depth else 64))]
    if depth:
        for inner in _entries(folder, folders=True)[:_MOST_FOLDERS]:
            yield from _images(inner, depth - 1)


def _has_known(images: Iterable[Path], key: Key) -> bool:
    for number, path in enumerate(islice(images, 128)):
        with suppress(UbiasError):
            content = read_bytes(path)
            if key.index.rows_with_file(digest_file(content)):
                return True
            if number < _MOST_IMAGES:  # In a release, every image may be marked.
                digest = digest_pixels(ImageFile.decode(content, path).pixels)
                if key.index.rows_with_pixels(digest) or digest in key.index.released_digests:
                    return True
    return False
