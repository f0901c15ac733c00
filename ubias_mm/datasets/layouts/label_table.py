"""A table of labels beside image files: a Kaggle-style CSV, or Hugging Face's metadata file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ubias_mm.datasets.folders import holds_images
from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.image_finder import ImageFinder
from ubias_mm.datasets.layouts.labelling import Candidates, read_labels
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.source import (
    NoSuchSplit,
    Source,
    class_names_in,
    labelled_source,
    subfolders,
)
from ubias_mm.datasets.layouts.table_files import SUFFIXES, ImageTable, read_image_table
from ubias_mm.errors import UbiasError, in_a_line, listing
from ubias_mm.watermark.columns import Columns

_SPLIT_COLUMNS = ("split", "subset", "set", "partition", "dataset", "usage")


def read_label_table(request: Request) -> Source | None:
    path = request.path
    if path.is_dir():
        root, (files, split) = path, _candidates(request)
    else:
        files, split = (
            [path] * (path.suffix.lower() in SUFFIXES),
            names.split_in(path.name) or "all",
        )
        # A table may lie in a folder of its own, beside that of the images.
        is_apart = names.plain(path.parent.name) in (*names.MASK_FOLDERS, "meta", "metadata")
        root = path.parents[is_apart and not holds_images(path.parent)]
    if not files or not (finder := ImageFinder(root)):
        return None
    wanted = request.split if split == "all" else split
    image = request.columns.image
    tables = [
        read_image_table(file, partial(finder.find, home=file.parent, split=wanted), image)
        for file in files
    ]
    found = [table for table in tables if table]
    if len(found) > 1:
        raise UbiasError(
            f"{root}: several tables list its images:{listing([table.path for table in found])}"
            "Give the one with the labels as DATA."
        )
    return _read(*_rows_of_split(found[0], request, split), finder, request) if found else None


def _candidates(request: Request) -> tuple[list[Path], str]:
    root = request.path
    if request.columns.file and (known := root / request.columns.file).is_file():
        split = names.split_in(request.columns.file) or "all"
        if known.suffix.lower() in SUFFIXES and split in ("all", request.split):
            return [known], split
    inner = [f for folder in subfolders(root).values() for f in folder.glob("[Mm]etadata.*")]
    files = [
        file
        for file in sorted([*root.glob("[!.]*"), *inner, *root.glob("data/*/[Mm]etadata.*")])
        if file.suffix.lower() in SUFFIXES and "submission" not in names.words(file.name)
    ]
    return request.of_split(files)


def _rows_of_split(table: ImageTable, request: Request, split: str) -> tuple[ImageTable, str]:
    """One table may hold every split, with a column that says which."""
    for column, name in enumerate(table.header):
        values = [str(cells[column]).casefold() for _, cells in table.rows]
        if names.plain(name) in _SPLIT_COLUMNS and names.SPLIT_WORDS.intersection(values):
            if request.split == "all":
                return table, "all"
            choices = [request.split.casefold()] if request.split else names.TRAINING_SPLITS
            if not (chosen := next((choice for choice in choices if choice in values), None)):
                raise NoSuchSplit(
                    f"{table.path}: no row has the {name} {choices[0]!r}. Give --split one of: "
                    f"{in_a_line(sorted(set(values)))}."
                )
            rows = [row for row, value in zip(table.rows, values, strict=True) if value == chosen]
            return replace(table, rows=rows), chosen
    if request.split not in (None, split) and request.path.is_dir():
        raise NoSuchSplit(
            f"{table.path}: it has no split {request.split!r}. Give that split's table as DATA, "
            "or leave out --split."
        )
    return table, split


def _read(table: ImageTable, split: str, finder: ImageFinder, request: Request) -> Source:
    header, rows = table.header, table.rows
    paths = _paths(table, finder, split)
    stated = class_names_in(table.path.parent, finder.root)
    labelling = read_labels(
        Candidates(
            table.path,
            [n for n in header if n and n != table.image and names.plain(n) not in _SPLIT_COLUMNS],
            where=lambda place: f"{table.path}, line {rows[place][0]}",
            values=lambda name: [cells[at] for at in [header.index(name)] for _, cells in rows],
            stated={"": stated} if stated else {},
        ),
        request,
    )
    labels: dict[str, tuple[int, ...]] = {}
    for (number, _), path, own in zip(rows, paths, labelling.rows, strict=True):
        if labels.setdefault(path, own) != own and not labelling.multilabel:
            raise UbiasError(
                f"{table.path}, line {number}: {path} already has another label. Keep one, or "
                "give `--task multilabel`."
            )
        labels[path] = tuple(sorted({*labels[path], *own}))
    file = table.path.relative_to(finder.root).as_posix()
    source = labelled_source(labelling.classes, labels, labelling.multilabel, split, finder.root)
    return replace(source, columns=Columns(table.image, labelling.columns, file=file))


def _paths(table: ImageTable, finder: ImageFinder, split: str) -> Sequence[str]:
    column, paths, faults = table.header.index(table.image), [], []
    for number, cells in table.rows:
        found = finder.find(
            str(cells[column]), table.path.parent, None if split == "all" else split
        )
        if len(found) != 1:
            cause = f"could be {in_a_line(found, 3)}" if found else "is no image file there"
            faults.append(f"line {number}: {cells[column]!r} {cause}")
        paths += found
    if faults:
        raise UbiasError(
            f"{table.path}: some rows do not name one image under {finder.root}:{listing(faults)}"
            "Give each file's path from the table's folder, or remove these rows."
        )
    return paths
