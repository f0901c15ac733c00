"""Setting aside the files that a layout lists, but that a key was never meant to cover."""

from contextlib import suppress

from ubias_mm.datasets.coverage import rows_of
from ubias_mm.datasets.images import LOADER_SUFFIXES
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.datasets.tree import cluttered_samples, without_samples
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.key import Key


def covered_part(key: Key, source: Source) -> tuple[Source, int]:
    """The source without clutter, and without the files that the key never looked at.

    A key without sketches covers only the loaders' suffixes. The number is of the files that
    have another.
    """

    def rows(sample: Sample) -> list[int]:
        with suppress(UbiasError):
            return rows_of(key, sample)
        return []

    clutter = cluttered_samples(source)
    if key.index.sketches is not None:
        return without_samples(source, clutter), 0
    rare = [
        sample
        for sample in source.samples
        if not sample.path.lower().endswith(LOADER_SUFFIXES) and sample.path not in clutter
    ]
    unknown = {sample.path for sample in rare if not rows(sample)}
    # Such a key took clutter for images, and may have marked one that is nowhere else.
    needed = {s.path: rows(s) for s in source.samples if s.path in clutter}
    needed = {path: found for path, found in needed.items() if key.changed[found].any()}
    if needed:
        elsewhere = {row for s in source.samples if s.path not in clutter for row in rows(s)}
        needed = {path: found for path, found in needed.items() if elsewhere.isdisjoint(found)}
    return without_samples(source, unknown | clutter - needed.keys()), len(unknown)
