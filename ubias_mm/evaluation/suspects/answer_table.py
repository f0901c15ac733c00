"""A classifier's answers as a CSV: reading one, and saving any suspect's in that form."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ubias_mm.datasets.csv_cells import whole_number
from ubias_mm.datasets.release import write_private
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.answers import Answer, Label, Scores
from ubias_mm.evaluation.class_matching import names_to_classes, plain
from ubias_mm.evaluation.suspects.answer_files import FOREIGN_HINT, one_for_each
from ubias_mm.evaluation.suspects.base import DatasetFacts, Query, Suspect, file_sha256
from ubias_mm.evaluation.suspects.outputs import with_scores
from ubias_mm.evaluation.suspects.score_columns import (
    SAVED_PREFIX,
    class_columns,
    confidence_column,
)
from ubias_mm.evaluation.suspects.settling import single_score
from ubias_mm.evaluation.tables import Table, escaped, real_number, text_of

ABSTAIN = "(none)"
LABEL_KINDS = ("name", "index", "foreign")

_Row = tuple[int, str | None, np.ndarray]
"""A line's number, its label cell if there is that column, and its scores, with NaN for none."""


class AnswerTable(Suspect):
    """A CSV with the column `file`, and `label` or a column of scores for each class, or both.

    Args:
        labels: Whether the labels are the key's class names or indices, or the suspect's own
            vocabulary. None works it out, if only one reading is possible.
        names: Those of all the key's probes, asked for or not.
    """

    def __init__(
        self, path: Path, dataset: DatasetFacts, labels: str | None, names: Iterable[str]
    ) -> None:
        self.path, self.dataset, self.labels, self.names = path, dataset, labels, list(names)
        self.identity = {"answers": str(path), "answers SHA-256": file_sha256(path)}
        self._lookup = names_to_classes(dataset.classes)

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        table = Table.read(self.path, ("file", "label"), ("file",))
        columns = class_columns(table, self.dataset.classes, self.labels == "foreign")
        places = list(columns)
        if not columns and (confidence := confidence_column(table)) is not None:
            places = [confidence]
        if self.dataset.multilabel and not columns:
            raise UbiasError(
                f"{self.path}: the key has several labels to an image, so give a column for each "
                "class, with its score or with 0 and 1."
            )
        if table.column("label") is None and not (
            columns or (places and len(self.dataset.classes) == 2)
        ):
            raise UbiasError(
                f"{self.path}: the header has no column `label`, nor one of scores for each "
                f"class. Start the file with: file,label. If the columns are the suspect's own "
                f"classes, {FOREIGN_HINT}."
            )
        self.labels = self.labels or self._kind_of(list(columns.values()))
        rows = one_for_each(queries, self.names, self._rows(table, places), self.path)
        heads = [self._label("the header", name) for name in columns.values()]
        labels = [None if text is None else self._label(f"line {n}", text) for n, text, _ in rows]
        if self.labels != "foreign" and any(isinstance(x, str) for x in (*heads, *labels)):
            heads, labels = self._as_names(heads), self._as_names(labels)
        return self._finished(
            self._answer(row, label, heads) for row, label in zip(rows, labels, strict=True)
        )

    def _rows(self, table: Table, places: list[int]) -> Iterator[tuple[str, str, _Row]]:
        file, label = table.column("file") or 0, table.column("label")
        for number, row in table.rows():
            text, cells = None if label is None else text_of(row[label]), [row[p] for p in places]
            if text_of(row[file]) or text or (text is None and any(map(str.strip, cells))):
                scores = self._numbers(number, cells)
                yield f"line {number}", text_of(row[file]), (number, text, scores)

    def _numbers(self, line: int, cells: list[str]) -> np.ndarray:
        try:
            values = np.array(cells, np.float64)
            if (values < np.inf).all():
                return values
        except ValueError:
            pass
        values = np.full(len(cells), np.nan)
        for place, cell in enumerate(cells):
            if not cell.strip():
                continue
            value = real_number(cell)
            if value is not None and value < np.inf:
                values[place] = value
            elif value is None or len(cells) > 1:  # pandas writes NaN for an absent confidence.
                raise UbiasError(
                    f"{self.path}, line {line}: the score {cell.strip()!r} is not a finite number. "
                    "Correct it, or leave the cell empty."
                )
        return values

    def _answer(self, row: _Row, label: Label, heads: list[Label]) -> Answer:
        line, text, values = row
        given = ~np.isnan(values)
        if not np.isfinite(values).any():
            if text is None:
                raise UbiasError(
                    f"{self.path}, line {line}: the scores are missing. For an abstention, add a "
                    f"label column and write {ABSTAIN}."
                )
            return Answer(label)
        if text is None and len(values) == 1:
            positive = self._lookup.get(heads[0], heads[0]) if heads else 1
            return single_score(values[0], int(positive != 0))
        if not heads:
            return with_scores(label, Scores((label,), values))
        scored = heads if given.all() else [heads[place] for place in np.flatnonzero(given)]
        scores = Scores(scored, values[given])
        return with_scores(scores.best if text is None else label, scores)

    def _kind_of(self, heads: list[str]) -> str | None:
        """A header lists the classes, so it can settle what a single label cannot."""
        are_names = [name in self._lookup or plain(name) in self._lookup for name in heads]
        count, numbers = len(self.dataset.classes), [whole_number(name) for name in heads]
        are_indices = [number is not None and number < count for number in numbers]
        if not all(name or index for name, index in zip(are_names, are_indices, strict=True)):
            return "foreign"
        if any(are_names) and any(are_indices) and all(are_names) != all(are_indices):
            return "name" if all(are_names) else "index"
        return None

    def _as_names(self, labels: list[Label]) -> list[Label]:
        return [self.dataset.classes[x] if isinstance(x, int) else x for x in labels]

    def _label(self, line: str, text: str) -> Label:
        place, classes = f"{self.path}, {line}", self.dataset.classes
        if not text:
            raise UbiasError(f"{place}: the answer is missing. Write {ABSTAIN} for an abstention.")
        named, index = self._lookup.get(text, self._lookup.get(plain(text))), whole_number(text)
        if named is None and index is not None:
            named = self._lookup.get(str(index))
        if named is None and plain(text) == ABSTAIN:
            return None
        if self.labels == "foreign":
            return text if index is None else index
        if self.labels == "name" or (index is not None and index >= len(classes)):
            index = None
        if self.labels == "index":
            named = None
        if named is not None and index is not None and named != index:
            raise UbiasError(
                f"{place}: {text!r} could be a class's name or the index of {classes[index]!r}. "
                "Say which, with `--labels name` or `--labels index`."
            )
        if named is not None:
            return classes[named] if index is None else index
        if index is None:
            raise UbiasError(
                f"{place}: {text!r} matches no class. Use a name or an index from 0 to "
                f"{len(classes) - 1}. If the suspect has its own labels, {FOREIGN_HINT}."
            )
        return index


def save_table(
    path: Path, queries: Sequence[Query], answers: Sequence[Answer], names: Sequence[Label] | None
) -> None:
    """Scores keep all their digits, so that a repeat gives the same figures.

    Args:
        names: The suspect's own names for its indices.
    """

    def text(label: Label | np.ndarray) -> str:
        if isinstance(label, int) and names and 0 <= label < len(names):
            label = names[label]
        return ABSTAIN if label is None else str(label)

    scored = [answer.scores.labels for answer in answers if answer.scores is not None]
    columns = _columns(scored)
    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(["file", "label", *(SAVED_PREFIX + text(label) for label, _ in columns)])
    for query, answer in zip(queries, answers, strict=True):
        cells: list[float | str] = [""] * len(columns)
        if (scores := answer.scores) is not None:
            if scores.labels == scored[0]:
                cells[: len(scores.labels)] = scores.values.tolist()
            else:
                for column, value in zip(_counted(scores.labels), scores.values, strict=True):
                    cells[columns[column]] = float(value)
        writer.writerow([escaped(query.name), escaped(text(answer.label)), *cells])
    write_private(path, content.getvalue().encode("utf-8-sig", "backslashreplace"))


def _columns(scored: list[Sequence[Label]]) -> dict[tuple[Label, int], int]:
    columns: dict[tuple[Label, int], int] = {}
    for labels in scored:
        if not columns or labels != scored[0]:
            for column in _counted(labels):
                columns.setdefault(column, len(columns))
    return columns


def _counted(labels: Sequence[Label]) -> Iterator[tuple[Label, int]]:
    """Each label with its occurrence: two classes may share a name, as ImageNet's cranes do."""
    seen: dict[Label, int] = {}
    for label in labels:
        seen[label] = seen.get(label, 0) + 1
        yield label, seen[label]
