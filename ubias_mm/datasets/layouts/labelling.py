"""From a table's columns to each row's classes: one a row, or several."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ubias_mm.datasets.csv_cells import whole_number
from ubias_mm.datasets.folding import folded
from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.unsupported import SUPPORTED
from ubias_mm.errors import UbiasError, in_a_line

_FLAG_WORDS = {"": 0, "false": 0, "no": 0, "true": 1, "yes": 1}
_BOX_WORDS = frozenset(("bbox", "bboxes", "boxes", "xmin", "ymin", "objects"))
_PLURALS = frozenset(("labels", "classes", "tags"))


@dataclass(frozen=True)
class Candidates:
    """The columns that may hold labels.

    Attributes:
        place: The file, for messages.
        where: Names a row, by its position.
        values: Reads a column. A cell is text, a number, a list or None.
        stated: The class names that the file gives for a column's indices, or "" for any column.
    """

    place: object
    header: Sequence[str]
    where: Callable[[int], str]
    values: Callable[[str], Sequence[Any]]
    stated: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Labelling(NamedTuple):
    """`rows` has the classes of each row, and one for each unless it is `multilabel`."""

    columns: list[str]
    classes: list[str]
    rows: list[tuple[int, ...]]
    multilabel: bool


def column_named(name: str, header: Sequence[str], place: object, flag: str) -> str:
    """In any letter case."""
    found = [name] if name in header else [h for h in header if names.plain(h) == names.plain(name)]
    if len(found) != 1:
        raise UbiasError(
            f"{place}: there is no column {name!r}. Give {flag} one of: {in_a_line(header, 30)}."
        )
    return found[0]


def read_labels(table: Candidates, request: Request) -> Labelling:
    chosen = [
        column_named(name, table.header, table.place, "--label-column")
        for name in request.columns.labels
    ] or _plain_choice(table)
    if len(chosen) > 1:
        classes, rows = chosen, _from_flags(table, chosen)
    else:
        classes, rows = _from_one_column(table, chosen[0], request)
    several = next((place for place, row in enumerate(rows) if len(row) > 1), None)
    multilabel = several is not None if request.multilabel is None else request.multilabel
    for place, row in enumerate(() if multilabel else rows):
        if len(row) != 1:
            raise UbiasError(
                f"{table.where(place)}: it has {len(row) or 'no'} labels in {in_a_line(chosen)}. "
                "Give each image one, or give `--task multilabel`."
            )
    return Labelling(chosen, classes, rows, multilabel)


def _plain_choice(table: Candidates) -> list[str]:
    header = table.header
    if boxes := [name for name in header if names.plain(name) in _BOX_WORDS]:
        raise UbiasError(
            f"{table.place}: the column {boxes[0]!r} holds boxes for object detection, which is "
            f"not supported. {SUPPORTED} If a column labels whole images, name it with "
            "--label-column."
        )
    named = [name for name in header if name in table.stated] or [
        name for name in header if names.LABEL_WORDS.intersection(names.words(name))
    ]
    if len(named) == 1:
        return named
    if len(flags := [name for name in named or header if _is_flag(table.values(name))]) > 1:
        return flags
    if len(named) == 2 and _say_the_same(*(table.values(name) for name in named)):
        return [min(named, key=lambda name: _text(table.values(name)[0]).isdecimal())]
    if not named and len(header) == 1:
        values = table.values(header[0])
        if 2 * len(set(map(_text, values))) <= len(values):  # Otherwise they are captions.
            return list(header)
    raise UbiasError(
        f"{table.place}: it is not plain which column holds the labels. Name it with "
        f"--label-column, from: {in_a_line(named or header, 30) or 'none, as it has no other'}. "
        "For a column of 0 and 1 for each class, name them all."
    )


def _text(value: Any) -> str:
    text = "" if value is None or value != value else str(value).strip()
    return text if (number := whole_number(text)) is None else str(number)


def _flag(value: Any) -> bool | None:
    """A blank or uncertain (-1) cell counts as absent. None is for any other value."""
    text = _text(value).casefold()
    with suppress(ValueError):
        if (number := float(_FLAG_WORDS.get(text, text))) in (-1, 0, 1):
            return number == 1
    return None


def _is_flag(values: Sequence[Any]) -> bool:
    """A few stray cells must be reported, and not make a class vanish."""
    strays = sum(_flag(value) is None for value in values)
    return 10 * strays <= len(values) and any(map(_text, values))


def _say_the_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    pairs = set(zip(map(_text, first), map(_text, second), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def _from_flags(table: Candidates, columns: Sequence[str]) -> list[tuple[int, ...]]:
    rows = []
    for place, cells in enumerate(zip(*map(table.values, columns), strict=True)):
        flags = list(map(_flag, cells))
        if None in flags:
            raise UbiasError(
                f"{table.where(place)}: {cells[flags.index(None)]!r} is neither 0 nor 1. With "
                "several label columns, each is a class. Correct it, or name one column."
            )
        rows.append(tuple(label for label, flag in enumerate(flags) if flag))
    return rows


def _from_one_column(
    table: Candidates, column: str, request: Request
) -> tuple[list[str], list[tuple[int, ...]]]:
    values = table.values(column)
    separator = _separator(values, column, request)
    cells = [_parts(value, separator) for value in values]
    found = {part for cell in cells for part in cell}
    for place, cell in enumerate(cells):
        if odd := [part for part in cell if re.fullmatch(r"-?\d*[.,]\d+", part)]:
            raise UbiasError(
                f"{table.where(place)}: {odd[0]!r} in {column!r} is a measurement, not a class. "
                "Name a column of classes with --label-column."
            )
    stated = table.stated.get(column) or table.stated.get("")
    if stated and all(part.isdecimal() or part == "-1" for part in found):
        cells = [[part for part in cell if part != "-1"] for cell in cells]  # Hugging Face's none.
        if (largest := max(map(int, found), default=0)) >= len(stated):
            raise UbiasError(
                f"{table.place}: it uses the label {largest}, but its class list has only "
                f"{len(stated)} names. Complete the list."
            )
        return list(stated), [tuple(sorted({int(part) for part in cell})) for cell in cells]
    classes = sorted(found, key=lambda name: (int(name) if name.isdecimal() else -1, name))
    spellings: dict[str, str] = {}
    for name in classes:
        spelling = folded(name).rstrip(". ")
        if (other := spellings.setdefault(spelling, name)) != name:
            raise UbiasError(
                f"{table.place}: the labels {other!r} and {name!r} differ only in how they "
                "are typed. Spell them alike, or tell them apart."
            )
    labels = {name: label for label, name in enumerate(classes)}
    return classes, [tuple(sorted({labels[part] for part in cell})) for cell in cells]


def _separator(values: Sequence[Any], column: str, request: Request) -> str:
    """A space or a comma may be part of a class's name, so it needs more proof than a bar."""
    texts = {value.strip() for value in values if isinstance(value, str)}
    if request.multilabel is False:
        return ""
    for mark in (mark for mark in "|;, " if any(mark in text for text in texts)):
        parts = [{part.strip() for part in text.split(mark)} for text in texts]
        recombined = sum(map(len, parts)) > len(set().union(*parts))
        alone = any(len(cell) > 1 and cell <= texts for cell in parts)
        is_plural = not _PLURALS.isdisjoint(names.words(column))
        if request.multilabel or (recombined and (mark in "|;" or (alone and is_plural))):
            return mark
    return ""


def _parts(value: Any, separator: str) -> list[str]:
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            value = json.loads(value.replace("'", '"'))  # As pandas writes a list.
    if isinstance(value, str) and separator:
        value = value.split(separator)
    return list(filter(None, map(_text, value if isinstance(value, list) else [value])))
