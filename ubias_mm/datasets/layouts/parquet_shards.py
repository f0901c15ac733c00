"""Parquet shards with the images in them, as Hugging Face's `datasets` saves them."""

import json
import os
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from ubias_mm.datasets import parquet
from ubias_mm.datasets.clutter import why_clutter
from ubias_mm.datasets.folders import walk
from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.labelling import Candidates, column_named, read_labels
from ubias_mm.datasets.layouts.mask_folders import masks_as_stated
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.source import (
    NoSuchSplit,
    Sample,
    Source,
    class_names_in,
    labelled_source,
    read_text,
)
from ubias_mm.datasets.parquet import Cell
from ubias_mm.errors import UbiasError, in_a_line, listing
from ubias_mm.watermark.columns import Columns


def read_parquet_shards(request: Request) -> Source | None:
    root = request.path if request.path.is_dir() else request.path.parent
    if not (found := _shards(request)):
        return None
    shards, split = found
    schema, counts = _schema_and_counts(shards)
    if not (pictures := [field.name for field in schema if parquet.holds_files(field.type)]):
        return None
    image, mask = _image_and_mask(pictures, shards[0], request)

    def paths(column: str) -> list[str]:
        both = zip(shards, counts, strict=True)
        return [Cell(shard, column, row).path for shard, count in both for row in range(count)]

    file = Path(shards[0]).relative_to(root).as_posix()
    if mask:
        samples = [Sample(i, mask=m) for i, m in zip(paths(image), paths(mask), strict=True)]
        source = masks_as_stated(samples, split, root, _mask_classes(root), request.seg_key)
        return replace(source, shards=shards, columns=Columns(image, mask=mask, file=file))
    others = [name for name in schema.names if name not in pictures]
    labelling = read_labels(_candidates(shards, counts, schema, others, root), request)
    labels = dict(zip(paths(image), labelling.rows, strict=True))
    source = labelled_source(labelling.classes, labels, labelling.multilabel, split, root)
    return replace(source, shards=shards, columns=Columns(image, labelling.columns, file=file))


def _shards(request: Request) -> tuple[list[str], str] | None:
    path = request.path
    if not path.is_dir():
        is_shard = path.suffix.lower() == ".parquet"
        return ([str(path)], names.split_in(path.name) or "all") if is_shard else None
    files = [
        file
        for folder, inside in walk(path)
        for file in (Path(folder, name) for name in inside if name.lower().endswith(".parquet"))
        if not any(map(why_clutter, file.relative_to(path).parts))
    ]
    if not files:
        return None
    shards, split = request.of_split(files)
    if not shards or request.split not in (None, split):
        raise NoSuchSplit(
            f"{path}: no parquet file is of the split {request.split or 'train'!r}:"
            f"{listing(files, 5)}Name the split with --split."
        )
    if request.columns.file and (home := (path / request.columns.file).parent).is_dir():
        shards = [shard for shard in shards if shard.parent == home] or shards
    if len(homes := sorted({shard.parent for shard in shards})) > 1:
        raise UbiasError(f"{path} holds several subsets:{listing(homes)}Give one of them as DATA.")
    return list(map(str, shards)), split


def _schema_and_counts(shards: Sequence[str]) -> tuple[Any, list[int]]:
    schema, counts = None, []
    for shard in shards:
        with parquet.opened(shard) as file:
            schema = schema or file.schema_arrow
            if not file.schema_arrow.equals(schema):
                raise UbiasError(
                    f"{shard}: its columns differ from those of {shards[0]}. Move it away."
                )
            counts.append(file.metadata.num_rows)
    return schema, counts


def _image_and_mask(pictures: list[str], shard: str, request: Request) -> tuple[str, str | None]:
    given = request.columns
    image = given.image and column_named(given.image, pictures, shard, "--image-column")
    mask = given.mask and column_named(given.mask, pictures, shard, "--mask-column")
    kinds = {name: set(names.words(name)) for name in pictures if name not in (image, mask)}
    masks = [n for n, words in kinds.items() if words & names.ANNOTATION_WORDS - names.DEPTH_WORDS]
    images = [name for name, words in kinds.items() if not words & names.ANNOTATION_WORDS]
    masks = (
        [mask] if mask else [] if given.labels or request.task in ("cls", "multilabel") else masks
    )
    images = [image] if image else images or list(kinds)
    if len(images) != 1 or len(masks) > 1 or images == masks:
        raise UbiasError(
            f"{shard}: it is not plain what its columns of files are: {in_a_line(pictures)}. Name "
            "the images with --image-column, and any masks with --mask-column."
        )
    return images[0], masks[0] if masks else None


def _candidates(
    shards: Sequence[str], counts: Sequence[int], schema: Any, header: list[str], root: Path
) -> Candidates:
    starts = [0, *accumulate(counts)]

    def where(place: int) -> str:
        number = bisect_right(starts, place) - 1
        return f"{shards[number]}, row {place - starts[number]}"

    @cache
    def values(name: str) -> list[Any]:
        found = []
        for shard in shards:
            with parquet.opened(shard) as file:
                found += file.read([name], use_threads=False)[name].to_pylist()
        return found

    listed = class_names_in(root)
    stated = _class_labels(schema.metadata or {}) | ({"": listed} if listed else {})
    return Candidates(shards[0], header, where, values, stated)


def _class_labels(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    """The names of each ClassLabel feature, alone or in a list."""
    stated = {}
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if feature.get("_type") == "ClassLabel":
                stated[column] = list(map(str, feature["names"]))
    return stated


def _mask_classes(root: Path) -> list[str] | None:
    """Hugging Face's segmentation datasets keep them in id2label.json."""
    if not os.path.isfile(path := root / "id2label.json"):
        return class_names_in(root)
    try:
        by_index = {int(index): str(name) for index, name in json.loads(read_text(path)).items()}
    except (ValueError, AttributeError) as error:
        raise UbiasError(f"{path}: it does not map indices to names. Correct it.") from error
    return [by_index.get(n, str(n)) for n in range(max(set(by_index) - {255}, default=0) + 1)]
