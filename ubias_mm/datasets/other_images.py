"""At `fit`: which of the split's images have a copy in another split?"""

import os
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ubias_mm.datasets import parquet
from ubias_mm.datasets.images import is_image_name, read_bytes, sketch_file
from ubias_mm.datasets.layouts import Sample
from ubias_mm.datasets.tree import Tree
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import shared_map
from ubias_mm.watermark import sketches
from ubias_mm.watermark.index import digest_file


class Copies(NamedTuple):
    """What the other splits hold of this one.

    Attributes:
        exact: (images,) bool, those with a copy byte for byte, which `mark` could mark alike.
        near: (images,) bool, those with any other copy.
        cleared: uint64, the file digests of the other splits' images that copy none.
    """

    exact: np.ndarray
    near: np.ndarray
    cleared: np.ndarray


def find_copies(tree: Tree, file_digests: np.ndarray, gallery: sketches.Gallery) -> Copies:
    """Copies outside the splits do not count, since `mark` leaves them out."""

    def signs(item: str | Sample) -> tuple[int, bytes] | None:
        try:
            content = item.content() if isinstance(item, Sample) else read_bytes(item)
            return digest_file(content), sketch_file(content, "")
        except UbiasError:  # Only the covered split must be readable.
            return None

    paths = (p for p in tree.others if is_image_name(os.path.basename(p)) and os.path.isfile(p))
    items: list[str | Sample] = [*filter(tree.is_in_a_split, paths), *tree.source.other_samples]
    for shard in (p for p in tree.others if p.lower().endswith(".parquet")):
        items += _cells(shard) if tree.source.shards and tree.is_in_a_split(shard) else []
    found = list(filter(None, shared_map(signs, items, "Reading the other splits")))
    digests = np.array([digest for digest, _ in found], np.uint64)
    inexact = np.flatnonzero(~np.isin(digests, file_digests))
    pairs = gallery.matches(sketches.stack([found[place][1] for place in inexact]))
    return Copies(
        exact=np.isin(file_digests, digests),
        near=np.isin(np.arange(len(file_digests)), pairs[:, 1]),
        cleared=np.unique(np.delete(digests[inexact], pairs[:, 0])),
    )


def _cells(shard: str) -> list[str]:
    with suppress(UbiasError), parquet.opened(shard) as file:
        columns = [field.name for field in file.schema_arrow if parquet.holds_files(field.type)]
        rows = range(file.metadata.num_rows)
        return [parquet.Cell(shard, column, row).path for column in columns for row in rows]
    return []
