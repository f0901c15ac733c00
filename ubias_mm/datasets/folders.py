"""Listing the files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from ubias_mm.datasets.images import is_image_name
from ubias_mm.errors import UbiasError


def walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Every folder with its sorted file names. Links are followed, as loaders follow them."""
    pending: list[tuple[str, tuple[str, ...]]] = [(str(folder), ())]
    while pending:
        current, ancestors = pending.pop()
        real = os.path.realpath(current)
        if real in ancestors:
            raise UbiasError(f"{current}: a link to a folder that contains it. Remove the link.")
        entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        yield current, [entry.name for entry in entries if not entry.is_dir()]
        pending += [(e.path, (*ancestors, real)) for e in reversed(entries) if e.is_dir()]


def image_paths(folder: Path) -> list[str]:
    return [
        os.path.join(current, name)
        for current, names in walk(folder)
        for name in names
        if is_image_name(name)
    ]


def holds_images(folder: Path) -> bool:
    return any(any(map(is_image_name, names)) for _, names in walk(folder))
