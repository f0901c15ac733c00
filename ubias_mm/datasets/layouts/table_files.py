"""The rows of a CSV or JSON Lines file that lists images, and which column names them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ubias_mm.datasets.csv_cells import DELIMITERS, numbered_rows
from ubias_mm.datasets.images import is_image_name
from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.labelling import column_named
from ubias_mm.datasets.layouts.source import read_lines, read_text
from ubias_mm.errors import UbiasError, in_a_line

SUFFIXES = (".csv", ".tsv", ".jsonl")
_GLANCE = 300
_IMAGE_WORDS = frozenset(("file", "filename", "image", "img", "path", "filepath", "name", "id"))

Row = tuple[int, Sequence[Any]]
"""A line's number and its cells."""

Finds = Callable[[str], Sequence[str]]
"""Gives the image files that a cell may mean."""


@dataclass(frozen=True)
class ImageTable:
    """Every row has as many cells as the header, and `image` is the column that names the files."""

    path: Path
    header: list[str]
    rows: list[Row]
    image: str


def read_image_table(path: Path, finds: Finds, image: str | None) -> ImageTable | None:
    """None if no column names images. `image` is the user's choice of that column."""
    found = _json_lines(path) if path.suffix.lower() == ".jsonl" else _csv(path, finds)
    if not found:
        return None
    header, rows = found
    if repeated := [name for place, name in enumerate(header) if name in header[:place] and name]:
        raise UbiasError(f"{path}: the column {repeated[0]!r} is repeated. Rename or remove one.")
    if image:
        return ImageTable(path, header, rows, column_named(image, header, path, "--image-column"))
    glance = rows[:: -(-len(rows) // _GLANCE) or 1]
    counts = dict(zip(header, _images_named(glance, len(header), finds), strict=True))
    counts.pop("", None)  # pandas's index.
    if (
        2 * (most := max(counts.values(), default=0))
        <= len({str(cells) for _, cells in glance}) / 4
    ):
        return None
    best = [name for name, count in counts.items() if 10 * count >= 9 * most]
    for narrowed in (
        [name for name in best if _IMAGE_WORDS.intersection(names.words(name))],
        [name for name in best if is_image_name(str(rows[0][1][header.index(name)]))],
    ):
        best = [name for name in best if name in narrowed] or best
    if len({tuple(tuple(finds(str(c[header.index(n)]))) for _, c in glance) for n in best}) > 1:
        raise UbiasError(
            f"{path}: several columns name images: {in_a_line(best)}. Choose one with "
            "--image-column."
        )
    return ImageTable(path, header, rows, best[0])


def _images_named(rows: Sequence[Row], width: int, finds: Finds) -> list[int]:
    """For each column, how many distinct images. Labels may be numbers that name a few."""
    return [
        len({found[0] for _, cells in rows if c < len(cells) and (found := finds(str(cells[c])))})
        for c in range(width)
    ]


def _csv(path: Path, finds: Finds) -> tuple[list[str], list[Row]] | None:
    text = read_text(path)

    def attempt(delimiter: str) -> tuple[int, int, int]:
        """How many images the best column names, the table's width, and that column."""
        rows = list(islice(numbered_rows(path, text[: 2**20], delimiter), _GLANCE))
        width = max((len(cells) for _, cells in rows), default=0)
        counts = _images_named(rows, width, finds) if width > 1 else [0]
        return max(counts), width, counts.index(max(counts))

    (count, _, column), delimiter = max((attempt(mark), mark) for mark in DELIMITERS)
    if not count:
        return None
    rows = [
        (number, [cell.strip() for cell in cells])
        for number, cells in numbered_rows(path, text, delimiter)
        if "".join(cells).strip()
    ]
    first = next(n for n, (_, c) in enumerate(rows) if column < len(c) and finds(c[column]))
    # Above the first image are a title, the header, and perhaps images that are missing.
    heads = [n for n, (_, cells) in enumerate(rows[:first]) if _may_be_header(cells, column)]
    if heads:
        header, rows = rows[heads[-1]][1], rows[heads[-1] + 1 :]
    else:
        header, rows = [f"column {n + 1}" for n in range(len(rows[first][1]))], rows[first:]
    width = len(header)
    for number, cells in rows:
        if any(cells[width:]):
            raise UbiasError(
                f"{path}, line {number}: more cells than the header has. Put quotes around text "
                f"that holds {delimiter!r}."
            )
        cells[:] = (cells + [""] * width)[:width]
    return header, [(number, cells) for number, cells in rows if cells != header]


def _may_be_header(cells: list[str], column: int) -> bool:
    if column >= len(cells) or sum(map(bool, cells)) < 2:
        return False
    return not is_image_name(cells[column]) and not any(map(str.isdecimal, cells[column]))


def _json_lines(path: Path) -> tuple[list[str], list[Row]] | None:
    records = []
    for number, line in read_lines(path):
        try:
            records.append((number, dict(json.loads(line))))
        except (ValueError, TypeError, RecursionError) as error:
            raise UbiasError(f"{path}, line {number}: not a JSON object. Correct it.") from error
    header = list({name: None for _, record in records for name in record})
    rows: list[Row] = [(n, [record.get(name) for name in header]) for n, record in records]
    return (header, rows) if rows else None
