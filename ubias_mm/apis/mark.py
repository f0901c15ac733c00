"""`mark`: write the copy of a dataset to publish."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ubias_mm.datasets import ledger
from ubias_mm.datasets.copying import Copy
from ubias_mm.datasets.coverage import locate_in_key, read_covered_split
from ubias_mm.datasets.foreign_images import count_foreign_images
from ubias_mm.datasets.images import ImageFile, enough_memory, open_image, read_bytes
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.datasets.marked_classes import check_marked_classes
from ubias_mm.datasets.originals import Originals
from ubias_mm.datasets.reencode import published_file
from ubias_mm.datasets.release import require_empty, require_outside, warn_if_labels_may_be_hidden
from ubias_mm.datasets.screening import LeftOut, screen
from ubias_mm.datasets.tree import Tree
from ubias_mm.datasets.uncovered import covered_part
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.probes import probe_recogniser
from ubias_mm.ranks import launched_by, on_first_rank, shared_map
from ubias_mm.visualization.sheet import SHEET_COLUMNS, require_sheet_place, save_private_sheet
from ubias_mm.watermark import quality
from ubias_mm.watermark.key import Key

# Measuring a file costs several times as much as marking it, so a large release is sampled.
_MEASURED_PIXELS = 3_000_000
_MEASURED_FILES = 1000
_MEASURED_SHARE = 0.005
_MEASURED_FOR_A_SHEET = 200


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
    sheet: str | None = None
    licensee: str | None = None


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
    licensee: str | None = None,
    measure: int | None = None,
    sheet: str | Path | None = None,
    launcher: str = "none",
) -> MarkResult:
    """Copy DATA to OUT, with the key's images marked and every other file byte for byte.

    What would give an original or private output away is left out, and listed in the result.
    DATA is only read, and OUT appears only once it is complete. After a failure, the same call
    resumes.

    Args:
        licensee: Write this licensee's own copy, and record the name in the key's ledger.
        measure: How many marked files to measure, at most. By default 1,000 or 3 megapixels,
            but at least 0.5% of them, and 200 for a sheet. `fit` has held each to the budget.
        sheet: A PNG to write, of the measured images with the lowest SSIM, at full size. It shows
            originals, so it is private.
        launcher: "pytorch", "slurm" or "mpi", to share the work among that launcher's ranks.

    Example:
        >>> mark("data/cifar10", "release/cifar10", "owner.key").ssim
    """
    if measure is not None and measure < 1:
        raise UbiasError("--measure must be at least 1.")
    key, out = Key.load(key), Path(out).expanduser()
    key.require_release("mark a release")
    key = ledger.licensed(key, licensee)
    require_empty(out)
    with launched_by(launcher):
        source = read_covered_split(key, data)
        require_outside(out, source.root, "marking would change the source")
        if sheet:
            require_sheet_place(sheet, key, source.root, out)
        warn_if_labels_may_be_hidden(key.split)
        written = write_copy(key, source, data, out)

        def versions(item: tuple[Sample, int]) -> tuple[np.ndarray, np.ndarray]:
            original, target = _original(key, *item), written.copy.target(item[0].path, out)
            new = ImageFile.decode(read_bytes(target), target, decoded_before=True)
            return original.pixels, new.with_shift(original.shift).pixels

        def quality_of(item: tuple[Sample, int]) -> quality.Quality:
            with enough_memory(item[0].path):
                return quality.measure(*versions(item))

        marked = written.marked
        affordable = _affordable([sample for sample, _ in marked])
        sampled = _evenly(marked, measure or max(affordable, _MEASURED_FOR_A_SHEET * bool(sheet)))
        qualities = shared_map(quality_of, sampled, "Measuring")
        if sheet:
            worst = sorted(range(len(sampled)), key=qualities.__getitem__)[:SHEET_COLUMNS]
            on_first_rank(lambda: save_private_sheet(sheet, [versions(sampled[n]) for n in worst]))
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
        sheet=str(sheet) if sheet else None,
        licensee=key.licensee,
        **quality.summarise(qualities),
    )


def write_copy(key: Key, source: Source, data: str | Path, out: Path) -> Written:
    """Every check comes before the first file is written."""
    source, unknown = covered_part(key, source)
    rows = locate_in_key(key, source, data)
    to_mark = {
        sample.path: (sample, row)
        for sample, row in zip(source.samples, rows, strict=True)
        if key.changed[row]
    }
    marked, tree = list(to_mark.values()), Tree(source)
    bare = check_marked_classes(key, source, (sample for sample, _ in marked))
    contents = screen(tree, Originals(key, source, rows), probe_recogniser(key))
    to_mark |= {path: to_mark[original] for path, original in contents.stand_ins.items()}

    def marked_content(path: str) -> bytes:
        sample, row = to_mark[path]
        with enough_memory(path):
            return published_file(key, _original(key, sample, row), row, source.labels(sample))

    if licensee := key.licensee:  # First, so that no copy can exist without its entry.
        on_first_rank(lambda: ledger.record(key, [(licensee, None)]))
    copy = Copy(source, out, key.fingerprint + (licensee.encode().hex() if licensee else ""))
    copy.write(contents, to_mark.keys(), marked_content)
    not_covered = count_foreign_images(tree) + Counter({"a suffix that this key skipped": unknown})
    return Written(copy, len(source.samples), marked, contents.left_out, not_covered, bare)


def _original(key: Key, sample: Sample, row: int) -> ImageFile:
    return sample.read(decoded_before=True).as_indexed(key.index.pixel_digests.item(row))


def _affordable(samples: Sequence[Sample]) -> int:
    headers = (open_image(s.content(), s.path, decode=False) for s in _evenly(samples, 9))
    pixels = statistics.mean(header.width * header.height for header in headers)
    return int(
        max(1, min(_MEASURED_PIXELS / pixels, _MEASURED_FILES), _MEASURED_SHARE * len(samples))
    )


def _evenly[Item](items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[number * len(items) // count] for number in range(count)]
