"""Recognising a dataset's layout and listing one split of it."""

import os
from pathlib import Path

from ubias_mm.datasets.layouts.annotation_file import read_annotation_file
from ubias_mm.datasets.layouts.cityscapes import read_cityscapes
from ubias_mm.datasets.layouts.class_folders import read_class_folders
from ubias_mm.datasets.layouts.label_table import read_label_table
from ubias_mm.datasets.layouts.mask_folders import read_mask_folders
from ubias_mm.datasets.layouts.parquet_shards import read_parquet_shards
from ubias_mm.datasets.layouts.request import TASKS, Reader, Request
from ubias_mm.datasets.layouts.source import Sample, Source, as_text, find_folder, subfolders
from ubias_mm.datasets.layouts.unsupported import SUPPORTED, refuse_known_formats
from ubias_mm.datasets.layouts.voc import read_voc
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.columns import Columns
from ubias_mm.watermark.key import Key

__all__ = ["Sample", "Source", "read_source"]

_WITH_MASKS: list[Reader] = [read_voc, read_cityscapes, read_mask_folders]
_WITH_COLUMNS: list[Reader] = [read_label_table, read_parquet_shards]


def read_source(
    data: str | Path,
    split: str | None = None,
    task: str | None = None,
    key: Key | None = None,
    columns: Columns | None = None,
) -> Source:
    """List a split of DATA, by default the training one.

    Args:
        task: One of `TASKS`. It settles a layout that would be refused as ambiguous.
        key: A key that was fitted on this dataset, and so has settled how it is read.
        columns: Those of a table or of parquet shards, where they are not plain.
    """
    path = Path(os.path.abspath(os.path.expanduser(data)))
    if task not in (None, *TASKS):
        raise UbiasError(f"There is no task {task!r}. Give cls, multilabel or seg.")
    if not path.exists():
        raise UbiasError(f"{data}: no such dataset. Check the path.")
    request = Request(path, split, task, key, columns or (key and key.columns) or Columns())
    source = _read(request)
    if not source or not source.samples:
        refuse_known_formats(path)
        raise UbiasError(
            f"{data}: no labelled images found in the split {split or 'train'!r}. {SUPPORTED} If "
            "the folders in it are the classes, give `--split all`."
        )
    if columns and not source.columns:
        raise UbiasError(f"{data}: it has no table of its images. Leave out the column flags.")
    if task and task != ("multilabel" if source.multilabel else source.task):
        raise UbiasError(
            f"{data}: --task is {task}, but this is laid out as a {source.task!r} dataset. "
            + SUPPORTED
        )
    return source


def _read(request: Request) -> Source | None:
    """Folders and plain lists come first, unless columns were named. A table may overrule them."""
    if (request.columns or request.multilabel) and (source := _first(_WITH_COLUMNS, request)):
        return source
    try:
        source = _first(_without_columns(request), request)
    except UbiasError:
        if source := _first(_WITH_COLUMNS, request):
            return source
        refuse_known_formats(request.path)
        raise
    is_whole = source and len({sample.label for sample in source.samples}) > (source.task == "cls")
    return source if is_whole else _first(_WITH_COLUMNS, request) or source


def _first(readers: list[Reader], request: Request) -> Source | None:
    return next(filter(None, (reader(request) for reader in readers)), None)


def _without_columns(request: Request) -> list[Reader]:
    path, key = request.path, request.key
    if not path.is_dir() and path.suffix == ".py":
        from ubias_mm.datasets.layouts.mm_config import read_config  # It needs torch.

        return [read_config]
    if not path.is_dir():
        return [read_annotation_file]
    folder = (request.split and find_folder(path, request.split)) or path
    if request.task == "cls" or (
        key and key.task == "cls" and set(key.classes) <= set(map(as_text, subfolders(folder)))
    ):
        return [read_class_folders]
    return [*_WITH_MASKS, read_class_folders]
