"""Which of a CSV's columns hold scores."""

import re
from collections.abc import Sequence
from itertools import islice

from ubias_mm.errors import UbiasError, listing
from ubias_mm.evaluation.class_matching import names_to_classes, plain
from ubias_mm.evaluation.tables import Table, real_number, text_of

SAVED_PREFIX = "score:"
"""Marks a column as a score whatever follows, so a class may be named `file` or `label`."""

_WORD = r"(?:score|probability|proba|prob|p|logit|log ?prob|confidence|conf)s?"
_PREFIXED = re.compile(rf"((?:{_WORD}|pred|class)(?:[ _]class)?)(?:[ _:.-]+|(?=\d))(.+)", re.I)
_ROW_NUMBERS = ("", "id", "index", "unnamed: 0")
_ROWS_TO_LOOK_AT = 20

Columns = dict[int, str]
"""For a column's position, the label that its header names."""


def class_columns(table: Table, classes: Sequence[str], foreign: bool) -> Columns:
    """The columns that hold a score for one class each. Other columns are left alone."""
    header, taken = table.header, (table.column("file"), table.column("label"))
    if saved := {
        place: name.removeprefix(SAVED_PREFIX).strip()
        for place, name in enumerate(header)
        if name.startswith(SAVED_PREFIX)
    }:
        return saved
    lookup = names_to_classes(classes)
    groups: dict[str, Columns] = {"": {}}
    for place, name in enumerate(header):
        if place in taken or not name:
            continue
        match = None if plain(name) in lookup else _PREFIXED.fullmatch(name)
        prefix, label = match.groups() if match else ("", name)
        groups.setdefault(plain(prefix), {})[place] = label

    def named(group: Columns) -> Columns:
        return {p: name for p, name in group.items() if name in lookup or plain(name) in lookup}

    def numbered(group: Columns) -> Columns:
        found = {p: name for p, name in group.items() if name.isdecimal()}
        return found if {int(name) for name in found.values()} >= set(range(len(classes))) else {}

    # Numbered columns count only from 0, since score_1, score_2 may be ranks.
    candidates = [pick(group) for group in groups.values() for pick in (numbered, named)]
    if foreign:
        candidates += [_vocabulary(table, group) for group in groups.values()]
    best = max(candidates, key=len)
    if len(set(best.values())) < len(best):
        raise UbiasError(f"{table.path}: a class's column is repeated. Remove or rename one.")
    if len(best) >= len(classes) or (foreign and len(best) > 1):
        return best
    if len(best) > 1 and taken[1] is None:
        found = {lookup.get(name, lookup.get(plain(name))) for name in best.values()}
        missing = [name for index, name in enumerate(classes) if index not in found]
        raise UbiasError(
            f"{table.path}: there is no label column, and no column of scores for:"
            f"{listing(missing, 5)}Correct the header. If the suspect has other classes, give a "
            "--label-map or `--labels foreign`."
        )
    if len(best) > 1:
        are_ranks = all(name.isdecimal() for name in best.values())
        return best if not are_ranks and _numeric(table, best) == best else {}
    return best if taken[1] is None and len(classes) == 2 else {}


def confidence_column(table: Table) -> int | None:
    """The one numeric column with a name like `score`."""
    named = {p: name for p, name in enumerate(table.header) if re.fullmatch(_WORD, plain(name))}
    found = _numeric(table, named, None) if named else {}
    return next(iter(found)) if len(found) == 1 else None


def _vocabulary(table: Table, group: Columns) -> Columns:
    """A suspect's own classes: numeric columns, among which are the labels that it answers."""
    found = _numeric(table, {p: n for p, n in group.items() if plain(n) not in _ROW_NUMBERS})
    if (label := table.column("label")) is None:
        return found
    answered = {plain(text_of(row[label])) for _, row in islice(table.rows(), _ROWS_TO_LOOK_AT)}
    return found if answered - {"", "(none)"} <= {plain(name) for name in found.values()} else {}


def _numeric(table: Table, columns: Columns, rows: int | None = _ROWS_TO_LOOK_AT) -> Columns:
    for _, row in islice(table.rows(), rows):
        columns = {
            place: name
            for place, name in columns.items()
            if not row[place].strip() or real_number(row[place]) is not None
        }
    return columns
