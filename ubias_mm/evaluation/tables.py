"""Two-column CSV files, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ubias_mm.datasets.layouts.source import read_text
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.class_matching import names_to_classes, plain
from ubias_mm.evaluation.tally import Label
from ubias_mm.watermark.assignment import NONE

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def read_pairs(path: Path, columns: tuple[str, str]) -> list[tuple[int, str, str]]:
    """The line number and the two named cells of each row under the header."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise UbiasError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from error
        for position, (_, header) in enumerate(rows):
            names = [plain(cell) for cell in header]
            if not set(columns) <= set(names):
                continue
            if any(names.count(column) > 1 for column in columns):
                raise UbiasError(f"{path}: a column's name is repeated. Remove or rename one.")
            first, second = map(names.index, columns)
            pairs = []
            for number, row in rows[position + 1 :]:
                if any(row[len(header) :]):
                    raise UbiasError(
                        f"{path}, line {number}: more cells than the header has. Put quotes "
                        f"around text that holds {delimiter!r}."
                    )
                row += [""] * len(header)
                if (row[first] or row[second]) and row[: len(header)] != header:
                    pairs.append((number, _unescape(row[first]), _unescape(row[second])))
            return pairs
    raise UbiasError(f"{path}: there is no header row. Start the file with: {','.join(columns)}")


def write_pairs(path: Path, columns: tuple[str, str], rows: Iterable[tuple[str, str]]) -> None:
    """A new file. An apostrophe keeps a spreadsheet from running a cell as a formula."""
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(
            ["'" * cell.startswith(_FORMULA_STARTS) + cell for cell in r] for r in rows
        )


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def whole_number(text: str) -> int | None:
    """Spreadsheets may write 3 as 3.0 or 3,00."""
    digits, _, decimals = text.replace(",", ".").partition(".")
    plausible = digits.isdecimal() and len(digits) < 10 and decimals in ("", "0", "00")
    return int(digits) if plausible else None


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
