"""The rows and cells of CSV files, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from ubias_mm.errors import UbiasError

DELIMITERS = ",;\t|"


def numbered_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise UbiasError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from error


def whole_number(text: str) -> int | None:
    """Spreadsheets may write 3 as 3.0 or 3,00."""
    digits, _, decimals = text.replace(",", ".").partition(".")
    plausible = digits.isdecimal() and len(digits) < 10 and decimals in ("", "0", "00")
    return int(digits) if plausible else None
