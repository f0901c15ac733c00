"""`mark`: write the copy of a dataset to publish."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from ubias_mm.datasets.copying import Copy
from ubias_mm.datasets.coverage import locate_in_key, read_covered_split
from ubias_mm.datasets.foreign_images import count_foreign_images
from ubias_mm.datasets.images import ImageFile, enough_memory, open_image, read_bytes
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.datasets.marked_classes import check_marked_classes
from ubias_mm.datasets.originals import Originals
from ubias_mm.datasets.reencode import encode_like
from ubias_mm.datasets.release import require_empty, require_outside, warn_if_labels_may_be_hidden
from ubias_mm.datasets.screening import LeftOut, screen
from ubias_mm.datasets.tree import Tree
from ubias_mm.datasets.uncovered import covered_part
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.ranks import launched_by, shared_map
from ubias_mm.watermark import quality
from ubias_mm.watermark.index import digest_pixels
from ubias_mm.watermark.key import Key

Item = TypeVar("Item")

# Measuring a file costs several times as much as marking it, so a large release is sampled.
_MEASURED_PIXELS = 3_000_000
_MEASURED_FILES = 1000
_MEASURED_SHARE = 0.005


@dataclass(frozen=True)
class MarkResult:
    """What was written. SSIM and PSNR (dB) are those of `measured` marked files, read back.

    Attributes:
        left_out: What DATA has and the copy lacks, and why.
        not_covered: How many image files of the split the key does not cover, for each cause.
        unmarked_classes: The classes without a marked image.
    """

    out: str
    split: str
    images: int
    marked: int
    measured: int
    ssim: float
    psnr: float
    min_ssim: float
    min_psnr: float
    key_fingerprint: str
    left_out: list[LeftOut]
    not_covered: dict[str, int]
    unmarked_classes: list[str]


class Written(NamedTuple):
    """A finished copy. `marked` has each marked sample with its row in the key's index."""

    copy: Copy
    images: int
    marked: list[tuple[Sample, int]]
    left_out: list[LeftOut]
    not_covered: Counter[str]
    unmarked_classes: list[str]


def mark(
    data: str | Path,
    out: str | Path,
    key: str | Path | Key,
    *,
    measure: int | None = None,
    launcher: str = "none",
) -> MarkResult:
    """Copy DATA to OUT, with the key's images marked and every other file byte for byte.

    What would give an original or private output away is left out, and listed in the result.
    DATA is only read, and OUT appears only once it is complete. After a failure, the same call
    resumes.

    Args:
        measure: How many marked files to measure, at most. By default 1,000 or 3 megapixels,
            but at least 0.5% of them. `fit` has already held each one to the budget.
        launcher: "pytorch", "slurm" or "mpi", to share the work among that launcher's ranks.

    Example:
        >>> mark("data/cifar10", "release/cifar10", "owner.key").ssim
    """
    if measure is not None and measure < 1:
        raise UbiasError("--measure must be at least 1.")
    key, out = Key.load(key), Path(out).expanduser()
    key.require_release("mark a release")
    require_empty(out)
    with launched_by(launcher):
        source = read_covered_split(key, data)
        require_outside(out, source.root, "marking would change the source")
        warn_if_labels_may_be_hidden(key.split)
        written = write_copy(key, source, data, out)

        def quality_of(item: tuple[Sample, int]) -> quality.Quality:
            original, target = _original(key, *item), written.copy.target(item[0].path, out)
            with enough_memory(target):
                new = ImageFile.decode(read_bytes(target), target, sound=True)
                return quality.measure(original.pixels, new.with_shift(original.shift).pixels)

        marked = written.marked
        sampled = _evenly(marked, measure or _affordable([sample for sample, _ in marked]))
        qualities = shared_map(quality_of, sampled, "Measuring")
    return MarkResult(
        out=str(out),
        split=key.split,
        images=written.images,
        marked=len(marked),
        measured=len(sampled),
        key_fingerprint=key.fingerprint,
        left_out=written.left_out,
        not_covered=dict(written.not_covered),
        unmarked_classes=written.unmarked_classes,
        **quality.summarise(qualities),
    )


def write_copy(key: Key, source: Source, data: str | Path, out: Path) -> Written:
    """Every check comes before the first file is written."""
    source, unknown = covered_part(key, source)
    rows = locate_in_key(key, source, data)
    to_mark = {
        sample.path: (sample, row)
        for sample, row in zip(source.samples, rows, strict=True)
        if key.index.strengths[row]
    }
    marked, tree = list(to_mark.values()), Tree(source)
    bare = check_marked_classes(key, source, (sample for sample, _ in marked))

    @cache
    def probe_digests() -> set[int]:
        return {digest_pixels(probe.image()) for probe in plan_probes(key)}

    contents = screen(tree, Originals(key, source, rows), probe_digests)
    to_mark |= {path: to_mark[original] for path, original in contents.stand_ins.items()}

    def marked_content(path: str) -> bytes:
        sample, row = to_mark[path]
        with enough_memory(path):
            file = _original(key, sample, row)
            return encode_like(file, key.embed(file.pixels, row, source.labels(sample)))

    copy = Copy(source, out, key.fingerprint)
    copy.write(contents, to_mark.keys(), marked_content)
    not_covered = count_foreign_images(tree) + Counter({"a suffix that this key skipped": unknown})
    return Written(copy, len(source.samples), marked, contents.left_out, not_covered, bare)


def _original(key: Key, sample: Sample, row: int) -> ImageFile:
    return sample.read(sound=True).as_indexed(key.index.pixel_digests.item(row))


def _affordable(samples: Sequence[Sample]) -> int:
    headers = (open_image(s.content(), s.path, decode=False) for s in _evenly(samples, 9))
    pixels = statistics.mean(header.width * header.height for header in headers)
    return int(
        max(1, min(_MEASURED_PIXELS / pixels, _MEASURED_FILES), _MEASURED_SHARE * len(samples))
    )


def _evenly(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[number * len(items) // count] for number in range(count)]
