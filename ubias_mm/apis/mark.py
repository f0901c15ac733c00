"""`mark`: write the copy of a dataset to publish."""

import os
import shutil
from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path

from ubias_mm.datasets.coverage import locate_in_key, read_covered_split
from ubias_mm.datasets.images import ImageFile
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.datasets.layouts.source import walk
from ubias_mm.datasets.reencode import encode_like
from ubias_mm.datasets.release import (
    PRIVATE_MARKER,
    require_empty,
    require_outside,
    staged,
    warn_if_labels_may_be_hidden,
)
from ubias_mm.errors import UbiasError, listing
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark import key_file
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import Quality, measure, summarise


@dataclass(frozen=True)
class MarkResult:
    """What was written. SSIM and PSNR (dB) are those of the marked files, decoded again."""

    out: str
    split: str
    images: int
    marked: int
    ssim: float
    psnr: float
    min_ssim: float
    min_psnr: float
    key_fingerprint: str


def mark(data: str | Path, out: str | Path, key: str | Path | Key) -> MarkResult:
    """Copy DATA to OUT, with the key's images marked and every other file byte for byte.

    DATA is only read, and OUT appears only once it is complete.

    Example:
        >>> mark("data/cifar10", "release/cifar10", "owner.key").ssim
    """
    key, out = Key.load(key), Path(out).expanduser()
    key.require_release("mark a release")
    require_empty(out)
    source = read_covered_split(key, data)
    require_outside(out, source.root, "marking would change the source")
    warn_if_labels_may_be_hidden(key.split)
    rows = locate_in_key(key, source, data)
    to_mark = {
        sample.path: (sample, row)
        for sample, row in zip(source.samples, rows, strict=True)
        if key.index.strengths[row]
    }

    def write_marked(path: str, target: str) -> Quality:
        sample, row = to_mark[path]
        file = sample.read()
        content = encode_like(file, key.embed(file.pixels, row, source.labels(sample)))
        Path(target).write_bytes(content)
        reopened = ImageFile.decode(content, target).pixels
        return measure(file.pixels, reopened)

    if source.root is None:
        qualities = _export(source, out, to_mark.keys(), write_marked)
    else:
        qualities = _copy(source.root, out, to_mark.keys(), write_marked)
    return MarkResult(
        out=str(out),
        split=key.split,
        images=len(rows),
        marked=len(to_mark),
        key_fingerprint=key.fingerprint,
        **summarise([quality for quality in qualities if quality]),
    )


def _copy(
    root: Path, out: Path, marked: Set[str], write_marked: Callable[[str, str], Quality]
) -> list[Quality | None]:
    tree = list(walk(root))
    files = [os.path.join(folder, name) for folder, names in tree for name in names]
    for folder in (folder for folder, _ in tree if os.path.islink(folder)):
        require_outside(out, Path(folder), "marking would change the source")
    if outside := sorted(marked - set(files)):
        raise UbiasError(f"These images lie outside {root}:{listing(outside)}Move them into it.")
    _refuse_private(files)

    with staged(out) as stage:

        def target_of(path: str) -> str:
            return f"{stage}{path.removeprefix(str(root).rstrip(os.sep))}"

        def write(path: str) -> Quality | None:
            # One pass for both kinds of file, so that no timestamp tells them apart.
            quality, target, status = None, target_of(path), os.stat(path)
            if path in marked:
                quality = write_marked(path, target)
            else:
                shutil.copyfile(path, target)
            os.chmod(target, status.st_mode & 0o777)
            os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))
            return quality

        for folder, _ in tree:
            os.makedirs(target_of(folder), exist_ok=True)
        return list(parallel_map(write, files, "Writing the copy"))


def _export(
    source: Source, out: Path, marked: Set[str], write_marked: Callable[[str, str], Quality]
) -> list[Quality | None]:
    with staged(out) as stage:

        def write(sample: Sample) -> Quality | None:
            target = stage / sample.path
            target.parent.mkdir(parents=True, exist_ok=True)
            if sample.path in marked:
                return write_marked(sample.path, str(target))
            target.write_bytes(sample.content())
            return None

        return list(parallel_map(write, source.samples + source.other_samples, "Writing the copy"))


def _refuse_private(files: list[str]) -> None:
    def is_private(path: str) -> bool:
        if not os.path.isfile(path):
            raise UbiasError(f"{path}: a broken link or a special file. Repair or remove it.")
        return os.path.basename(path) == PRIVATE_MARKER or key_file.is_key(path)

    found = parallel_map(is_private, files, "Looking for keys")
    if private := [path for path, is_one in zip(files, found, strict=True) if is_one]:
        raise UbiasError(
            f"The dataset holds a key or a folder of fit's working files:{listing(private)}"
            "Move them out of it, or they would be published."
        )
