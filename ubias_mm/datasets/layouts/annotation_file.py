"""mmpretrain's annotation files."""

import os
import re
from pathlib import Path

from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.source import Sample, Source, as_path, class_names_in, read_lines
from ubias_mm.errors import UbiasError

MOST_CLASSES = 1_000_000
_ANNOTATION = re.compile(r'"?(.+?)"?[\s,;]+"?(\d+)"?')


def read_annotation_file(request: Request) -> Source:
    """Lines of `relative/path.jpg 3`. The file names its own split."""
    path, entries = request.path, []
    for position, (number, line) in enumerate(read_lines(path)):
        match = _ANNOTATION.fullmatch(line)
        if match and int(match[2]) < MOST_CLASSES:
            entries.append((as_path(match[1].replace("\\", "/")), int(match[2])))
        elif position > 0 or "." in line:  # Otherwise it is a header.
            raise UbiasError(
                f"{path}, line {number}: {line[:80]!r} is not an image path followed by a class "
                "index. Correct the line."
            )
    if not entries:
        raise UbiasError(f"{path}: it lists no images. Give a file of `path label` lines.")
    prefix, root = _image_prefix(path, entries[0][0])
    count = max(label for _, label in entries) + 1
    classes = class_names_in(path.parent, root) or [str(label) for label in range(count)]
    if count > len(classes):
        raise UbiasError(
            f"{path}: it uses the label {count - 1}, but the class list beside it has only "
            f"{len(classes)} names. Complete the list."
        )
    samples = [Sample(os.path.normpath(prefix / name), label) for name, label in entries]
    return Source("cls", classes, samples, path.stem, root)


def _image_prefix(path: Path, first: str) -> tuple[Path, Path]:
    """The folder that the paths start from, and the dataset's root, which holds the file too."""
    roots = (path.parent, path.parent.parent)
    for root in roots:
        for prefix in (root, root / path.stem, root / "images"):
            if (prefix / first).is_file() and (prefix / first).is_relative_to(root):
                return prefix, root
    raise UbiasError(
        f"{path}: its first image, {first}, is not under {roots[0]} or {roots[1]}, nor under a "
        f"{path.stem} or images folder there. Move the file, or give an mm config as DATA."
    )
