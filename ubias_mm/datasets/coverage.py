"""Checking that a dataset is the one that a key was fitted on."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ubias_mm.datasets.layouts import Sample, Source, read_source
from ubias_mm.datasets.layouts.source import NoSuchSplit
from ubias_mm.errors import UbiasError, listing
from ubias_mm.ranks import check_all, shared_map
from ubias_mm.watermark.index import digest_file, digest_pixels
from ubias_mm.watermark.key import Key


def rows_of(key: Key, sample: Sample) -> list[int]:
    """The sample's rows in the key's index. A file is decoded only if its bytes are new."""
    if sample.array is None and (rows := key.index.rows_with_file(digest_file(sample.content()))):
        return rows
    return key.index.rows_with_pixels(digest_pixels(sample.read().pixels))


def read_covered_split(key: Key, data: str | Path) -> Source:
    """The split of DATA that the key covers, with its masks read as they were at `fit`."""
    return replace(read_split_like(key, data), label_table=key.label_table)


def read_split_like(key: Key, data: str | Path, split: str | None = None) -> Source:
    try:
        source = read_source(data, split or key.split, key=key)
    except NoSuchSplit:  # The same images may come in another layout.
        source = read_source(data, split, key=key)
    if (source.task, source.multilabel) != (key.task, key.multilabel):
        raise UbiasError(
            f"{key.path} is for the task {key.task!r}, but {data} is a {source.task!r} dataset. "
            "Use this dataset's key."
        )
    _require_unmarked(key, source.annotations)
    return source


def _require_unmarked(key: Key, annotations: list[str]) -> None:
    def is_marked(path: str) -> bool:
        with suppress(UbiasError):  # What cannot be decoded is in no key.
            return bool(key.changed[rows_of(key, Sample(path))].any())
        return False

    found = shared_map(is_marked, annotations, "Checking the annotations")
    if marked := [path for path, is_one in zip(annotations, found, strict=True) if is_one]:
        raise UbiasError(
            f"{key.path} took these masks or depth maps for images, and would alter them:"
            f"{listing(marked)}Fit a new key for this dataset."
        )


def locate_in_key(key: Key, source: Source, data: str | Path) -> list[int]:
    """Each sample's row in the key's index. Any difference that matters is an error."""
    index = key.index

    def locate(sample: Sample) -> int:
        if not (rows := rows_of(key, sample)):
            if digest_pixels(sample.read().pixels) in index.released_digests:
                raise UbiasError(f"{sample.path}: already marked with this key")
            raise UbiasError(f"{sample.path}: not in the key, or changed since `fit`")
        if (
            key.task == "cls"
            and not key.multilabel
            and all(index.labels[row] != sample.label for row in rows)
        ):
            raise UbiasError(f"{sample.path}: its class index differs from the one in the key")
        if key.task == "seg" and key.changed[rows[0]]:
            labels = key.label_table[source.mask_values(sample)]
            if index.labels[rows[0]] not in labels:
                raise UbiasError(f"{sample.mask}: its classes differ from those in the key")
        return rows[0]

    remedy = (
        f"Give the original data that {key.path} was fitted on. For added images, make a key "
        "with `ubias fit --extend`."
    )
    rows = check_all(locate, source.samples, "Matching images to the key", remedy)
    absent = key.changed & ~np.isin(index.pixel_digests, index.pixel_digests[rows])
    if absent.any():
        raise UbiasError(
            f"{data} lacks {absent.sum():,} of the {key.num_changed:,} images that the key marks. "
            + remedy
        )
    return rows
