"""Image files among a split's images that no layout lists: unreadable formats and odd names."""

import os
from collections import Counter
from contextlib import suppress

from ubias_mm.datasets.images import is_image_name, looks_like_image
from ubias_mm.datasets.tree import Tree

UNREAD_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".jxl", ".jxr", ".jpf", ".jpx", ".psd", ".xcf", ".exr", ".hdr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".dcm", ".fits", ".pfm"),
    *(".pam", ".svg", ".eps", ".ico", ".icns", ".dds", ".sgi", ".ras", ".xbm", ".xpm"),
)


def count_foreign_images(tree: Tree) -> Counter[str]:
    """How many there are, for each cause."""
    counts: Counter[str] = Counter()
    for path in filter(tree.is_beside_samples, tree.others):
        name = os.path.basename(path)
        if (suffix := os.path.splitext(name)[1].lower()) in UNREAD_SUFFIXES:
            counts[f"{suffix[1:].upper()}, which cannot be written back"] += 1
        elif not is_image_name(name) and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                if looks_like_image(file.read(16)):
                    counts["a name that loaders skip"] += 1
    return counts
