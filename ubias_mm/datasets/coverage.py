"""Checking that a dataset is the one that a key was fitted on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ubias_mm.datasets.layouts import Sample, Source, read_source
from ubias_mm.datasets.layouts.source import NoSuchSplit
from ubias_mm.errors import UbiasError
from ubias_mm.parallel import check_all
from ubias_mm.watermark.index import digest_file
from ubias_mm.watermark.key import Key


def rows_of(key: Key, sample: Sample) -> np.ndarray:
    """The sample's rows in the key's index. A file is decoded only if its bytes are new."""
    if sample.array is None and len(
        rows := key.index.rows_with_file(digest_file(sample.content()))
    ):
        return rows
    return key.index.rows_with_pixels(sample.read().pixels)


def read_covered_split(key: Key, data: str | Path) -> Source:
    """The split of DATA that the key covers, with its masks read as they were at `fit`."""
    try:
        source = read_source(data, key.split)
    except NoSuchSplit:  # The same images may come in another layout.
        source = read_source(data)
    if source.task != key.task:
        raise UbiasError(
            f"{key.path} is for the task {key.task!r}, but {data} is a {source.task!r} dataset. "
            "Use this dataset's key."
        )
    return replace(source, label_table=key.label_table)


def locate_in_key(key: Key, source: Source, data: str | Path) -> list[int]:
    """Each sample's row in the key's index. Any difference that matters is an error."""

    def locate(sample: Sample) -> int:
        rows = rows_of(key, sample)
        if not len(rows):
            raise UbiasError(f"{sample.path}: not in the key, or changed, or already marked")
        if key.task == "cls" and sample.label not in key.index.labels[rows]:
            raise UbiasError(f"{sample.path}: its class index differs from the one in the key")
        if key.task == "seg" and key.index.strengths[rows[0]]:
            labels = key.label_table[source.mask_values(sample)]
            if key.index.labels[rows[0]] not in labels:
                raise UbiasError(f"{sample.mask}: its classes differ from those in the key")
        return int(rows[0])

    remedy = f"Give the original data that {key.path} was fitted on, or fit a new key."
    rows = check_all(locate, source.samples, "Matching images to the key", remedy)
    if absent := key.index.num_marked - np.count_nonzero(key.index.strengths[list(set(rows))]):
        raise UbiasError(
            f"{data} lacks {absent:,} of the {key.index.num_marked:,} images that the key marks. "
            + remedy
        )
    return rows
