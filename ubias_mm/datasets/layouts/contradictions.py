"""Whether a table beside some folders says that they are not the classes."""

import csv
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ubias_mm.datasets.layouts import names

_TEXT = (".csv", ".tsv", ".txt", ".jsonl", ".json")
_OPAQUE = (".parquet", ".arrow", ".feather", ".xlsx", ".xls")
_MOST_BYTES = 2**27


def contradicting_table(
    places: Sequence[Path], images: Mapping[Path, Sequence[str]], numbered: bool
) -> Path | None:
    """A table in one of `places` that labels the images otherwise than their folders do.

    Args:
        numbered: The folders' names are mere numbers. They then count as shards, unless the
            table of their images agrees with them.
    """
    tables = [path for place in places for path in sorted(place.glob("[!.]*")) if path.is_file()]
    tables = [path for path in tables if path.suffix.lower() in _TEXT + _OPAQUE]
    folder_of = _folders_by_name(images) if tables else {}
    count = sum(map(len, images.values()))
    for path in tables:
        if path.suffix.lower() in _OPAQUE or path.stat().st_size > _MOST_BYTES:
            if numbered:
                return path
        elif _contradicts(_rows(path), folder_of, count, numbered):
            return path
    return None


def _folders_by_name(images: Mapping[Path, Sequence[str]]) -> dict[str, str]:
    """Each image's folder, under `folder/stem` and, if no other image has it, under its stem."""
    stems = [
        (Path(path).parent.name, Path(path).stem, folder.name)
        for folder, paths in images.items()
        for path in paths
    ]
    uses = Counter(stem for _, stem, _ in stems)
    unique = {stem: folder for _, stem, folder in stems if uses[stem] == 1}
    return unique | {f"{parent}/{stem}": folder for parent, stem, folder in stems}


def _rows(path: Path) -> list[list[str]]:
    """The first row may be a header. What is no table has no rows."""
    try:
        text = path.read_text("utf-8-sig", errors="replace")
        lines = [line for line in text.splitlines() if line.strip()]
        if path.suffix.lower() not in (".json", ".jsonl"):
            delimiter = next((mark for mark in "\t,;" if mark in lines[0]), " ")
            return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        records = json.loads(text if path.suffix.lower() == ".json" else f"[{','.join(lines)}]")
        if isinstance(records, dict):
            return [["file", "value"], *([name, str(value)] for name, value in records.items())]
        header = list(records[0])
        return [header, *([str(record.get(name)) for name in header] for record in records)]
    except OSError, ValueError, csv.Error, LookupError, TypeError, AttributeError:
        return []


def _contradicts(
    rows: list[list[str]], folder_of: Mapping[str, str], count: int, numbered: bool
) -> bool:
    def named(cell: str) -> str | None:
        *parents, name = cell.replace("\\", "/").split("/")
        for stem in (name, os.path.splitext(name)[0]):
            for spelling in ("/".join([*parents[-1:], stem]), stem):
                if spelling in folder_of:
                    return spelling
        return None

    if not rows or len(rows[0]) < 2:
        return False
    header, rows = rows[0], [row for row in rows if len(row) == len(rows[0])]
    glance = rows[:: -(-len(rows) // 1000)]
    columns = range(len(header))
    files = max(columns, key=lambda c: len({row[c] for row in glance if named(row[c])}))
    listed = {name: row for row in rows if (name := named(row[files]))}
    if len(listed) * 2 < count:
        return False

    def agrees(column: int) -> bool:
        pairs = {(folder_of[name], row[column]) for name, row in listed.items()}
        return len(pairs) == len({folder for folder, _ in pairs}) == len({v for _, v in pairs})

    others = [column for column in columns if column != files]
    labels = [c for c in others if names.LABEL_WORDS.intersection(names.words(str(header[c])))]
    return bool(labels or numbered) and not any(map(agrees, labels or others))
