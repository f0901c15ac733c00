"""`mark`: write the copy of a dataset to publish."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ubias_mm.datasets.copying import Copy
from ubias_mm.datasets.coverage import locate_in_key, read_covered_split
from ubias_mm.datasets.images import ImageFile, open_image, read_bytes
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.datasets.reencode import encode_like
from ubias_mm.datasets.release import require_empty, require_outside, warn_if_labels_may_be_hidden
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import launched_by, shared_map
from ubias_mm.watermark import quality
from ubias_mm.watermark.key import Key

Item = TypeVar("Item")

# Measuring a file costs several times as much as marking it, so a large release is sampled.
_MEASURED_PIXELS = 3_000_000
_MEASURED_FILES = 1000
_MEASURED_SHARE = 0.005


@dataclass(frozen=True)
class MarkResult:
    """What was written. SSIM and PSNR (dB) are those of `measured` marked files, read back."""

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


def mark(
    data: str | Path,
    out: str | Path,
    key: str | Path | Key,
    *,
    measure: int | None = None,
    launcher: str = "none",
) -> MarkResult:
    """Copy DATA to OUT, with the key's images marked and every other file byte for byte.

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
        copy, marked = write_copy(key, source, data, out)

        def quality_of(sample: Sample) -> quality.Quality:
            target = copy.target(sample.path, out)
            written = ImageFile.decode(read_bytes(target), target, sound=True)
            return quality.measure(sample.read(sound=True).pixels, written.pixels)

        sampled = _evenly(marked, measure or _affordable(marked))
        qualities = shared_map(quality_of, sampled, "Measuring")
    return MarkResult(
        out=str(out),
        split=key.split,
        images=len(source.samples),
        marked=len(marked),
        measured=len(sampled),
        key_fingerprint=key.fingerprint,
        **quality.summarise(qualities),
    )


def write_copy(key: Key, source: Source, data: str | Path, out: Path) -> tuple[Copy, list[Sample]]:
    """The finished copy, and the samples that are marked in it."""
    rows = locate_in_key(key, source, data)
    to_mark = {
        sample.path: (sample, row)
        for sample, row in zip(source.samples, rows, strict=True)
        if key.index.strengths[row]
    }

    def marked_content(path: str) -> bytes:
        sample, row = to_mark[path]
        file = sample.read(sound=True)
        return encode_like(file, key.embed(file.pixels, row, source.labels(sample)))

    copy = Copy(source, out, key.fingerprint)
    copy.write(to_mark.keys(), marked_content)
    return copy, [sample for sample, _ in to_mark.values()]


def _affordable(samples: Sequence[Sample]) -> int:
    headers = (open_image(s.content(), s.path, decode=False) for s in _evenly(samples, 9))
    pixels = statistics.mean(header.width * header.height for header in headers)
    return int(
        max(1, min(_MEASURED_PIXELS / pixels, _MEASURED_FILES), _MEASURED_SHARE * len(samples))
    )


def _evenly(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[number * len(items) // count] for number in range(count)]
