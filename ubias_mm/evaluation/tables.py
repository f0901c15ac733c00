"""CSV files, as people and spreadsheets save them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ubias_mm.datasets.csv_cells import DELIMITERS, numbered_rows, whole_number
from ubias_mm.datasets.layouts.source import read_text
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Label
from ubias_mm.evaluation.class_matching import names_to_classes, plain
from ubias_mm.watermark.assignment import NONE

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass(frozen=True)
class Table:
    """A CSV's header, and its rows on demand: with scores there can be millions of cells."""

    path: Path
    text: str
    delimiter: str
    position: int
    header: list[str]

    @classmethod
    def read(cls, path: Path, *choices: tuple[str, ...]) -> Table:
        """The header is the first row with the columns of the first choice that any row has."""
        text = read_text(path)
        lowered = text.casefold()
        for columns in (c for c in choices if all(column in lowered for column in c)):
            for delimiter in DELIMITERS:
                for position, (_, row) in enumerate(numbered_rows(path, text, delimiter)):
                    joined = "".join(row).casefold()
                    if not all(column in joined for column in columns):
                        continue
                    names = [plain(cell) for cell in row]
                    if set(columns) <= set(names) and sum(map(bool, names)) > 1:
                        return cls(path, text, delimiter, position, [text_of(c) for c in row])
        raise UbiasError(
            f"{path}: there is no header row. Start the file with: {','.join(choices[0])}"
        )

    def column(self, name: str) -> int | None:
        places = [place for place, cell in enumerate(self.header) if plain(cell) == name]
        if len(places) > 1:
            raise UbiasError(f"{self.path}: the column {name!r} is repeated. Remove or rename one.")
        return places[0] if places else None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Line numbers and raw cells, as many as the header has."""
        width = len(self.header)
        rows = numbered_rows(self.path, self.text, self.delimiter)
        for number, row in islice(rows, self.position + 1, None):
            if any(cell.strip() for cell in row[width:]):
                raise UbiasError(
                    f"{self.path}, line {number}: more cells than the header has. Put quotes "
                    f"around text that holds {self.delimiter!r}."
                )
            row = row[:width] + [""] * (width - len(row))
            if any(text_of(cell) != name for cell, name in zip(row, self.header, strict=True)):
                yield number, row


def read_pairs(path: Path, columns: tuple[str, str]) -> list[tuple[int, str, str]]:
    """The line number and the two named cells of each row under the header."""
    table = Table.read(path, columns)
    first, second = (table.column(name) or 0 for name in columns)
    pairs = ((number, text_of(row[first]), text_of(row[second])) for number, row in table.rows())
    return [pair for pair in pairs if pair[1] or pair[2]]


def escaped(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return "'" * text.startswith(_FORMULA_STARTS) + text


def text_of(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def real_number(cell: str) -> float | None:
    """Also with a decimal comma, a percent sign or a typographic minus."""
    text = text_of(cell).replace("\N{MINUS SIGN}", "-").replace(",", ".")
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None


def read_label_map(
    source: str | Path | Mapping[int | str, str], classes: Sequence[str]
) -> dict[Label, int]:
    """From a mapping, or a CSV with the columns `label` (the suspect's) and `class` (ours)."""
    if isinstance(source, Mapping):
        entries = [("The label map", str(label), str(name)) for label, name in source.items()]
    else:
        pairs = read_pairs(Path(source), ("label", "class"))
        entries = [(f"{source}, line {number}", label, name) for number, label, name in pairs]
    lookup = names_to_classes(classes)
    table: dict[Label, int] = {}
    for place, label, name in entries:
        owner_class = lookup.get(name, lookup.get(plain(name))) if name else NONE
        if owner_class is None:
            raise UbiasError(f"{place}: the key has no class named {name!r}. Correct the name.")
        for form in {plain(label), whole_number(label)} - {None}:
            if table.setdefault(form, owner_class) != owner_class:
                raise UbiasError(f"{place}: {label!r} is mapped to two classes. Keep one.")
    return table
