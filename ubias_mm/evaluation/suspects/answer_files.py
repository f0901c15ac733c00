"""Answers collected for `ubias probes`: a CSV of labels, or a folder of masks."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import numpy as np
from mmseg.datasets import PascalVOCDataset

from ubias_mm.datasets.images import encode_png
from ubias_mm.datasets.layouts.source import image_paths
from ubias_mm.datasets.masks import read_mask, values_present
from ubias_mm.datasets.release import staged
from ubias_mm.errors import UbiasError, listing
from ubias_mm.evaluation.class_matching import names_to_classes, plain
from ubias_mm.evaluation.probes import Probe
from ubias_mm.evaluation.suspects.base import Suspect, file_sha256
from ubias_mm.evaluation.tables import read_pairs, whole_number, write_pairs
from ubias_mm.evaluation.tally import Answer, Label
from ubias_mm.watermark.key import IGNORE, Key

ABSTAIN = "(none)"
LABEL_KINDS = ("name", "index", "foreign")
_COLUMNS = ("file", "label")
_FOREIGN_HINT = "give a --label-map, or `--labels foreign` to match them from the controls"

Value = TypeVar("Value")


class AnswerTable(Suspect):
    """A CSV with the columns `file` and `label`.

    Args:
        labels: Whether the labels are the key's class names or indices, or the suspect's own
            vocabulary. None works it out, if only one reading is possible.
    """

    def __init__(self, path: Path, key: Key, labels: str | None) -> None:
        self.path, self.key, self.labels = path, key, labels
        self.identity = {"answers": str(path), "answers SHA-256": file_sha256(path)}
        self._names = names_to_classes(key.classes)

    def answers(self, probes: Sequence[Probe]) -> Iterator[Answer]:
        rows = [
            (f"line {number}", file, (number, label))
            for number, file, label in read_pairs(self.path, _COLUMNS)
        ]
        labels = [self._label(*cell) for cell in _one_for_each(probes, rows, self.path)]
        if self.labels != "foreign" and any(isinstance(label, str) for label in labels):
            labels = [self.key.classes[x] if isinstance(x, int) else x for x in labels]
        return iter(labels)

    def _label(self, line: int, text: str) -> Label:
        place, classes = f"{self.path}, line {line}", self.key.classes
        if not text:
            raise UbiasError(f"{place}: the answer is missing. Write {ABSTAIN} for an abstention.")
        named, index = self._names.get(text, self._names.get(plain(text))), whole_number(text)
        if named is None and index is not None:
            named = self._names.get(str(index))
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
                f"{len(classes) - 1}. If the suspect has its own labels, {_FOREIGN_HINT}."
            )
        return index


class MaskFolder(Suspect):
    """A mask of class indices for each probe, under the probe's name and of any size."""

    def __init__(self, folder: Path, key: Key, labels: str | None) -> None:
        self.folder, self.key, self.foreign = folder, key, labels == "foreign"
        self.identity = {"answers": str(folder)}

    def answers(self, probes: Sequence[Probe]) -> Iterator[Answer]:
        files = [(path, path, path) for path in image_paths(self.folder)]
        paths = _one_for_each(probes, files, self.folder)
        digests = "".join(map(file_sha256, paths)).encode()
        self.identity["answers SHA-256"] = hashlib.sha256(digests).hexdigest()
        count = len(self.key.classes)
        palette = PascalVOCDataset.METAINFO["palette"] if count == 21 else None
        binary = count == 2 and not any((read_mask(path) % IGNORE).any() for path in paths)
        for path in paths:
            mask = read_mask(path, palette)
            wrong = [value for value in values_present(mask) if count <= value < IGNORE]
            if wrong and not self.foreign:
                raise UbiasError(
                    f"{path}: the label {wrong[0]} matches no class; they go from 0 to "
                    f"{count - 1}. If the suspect has its own labels, {_FOREIGN_HINT}."
                )
            yield mask // IGNORE if binary else mask


def _one_for_each(
    probes: Sequence[Probe], entries: Iterable[tuple[str, str, Value]], source: Path
) -> list[Value]:
    """The values in the probes' order, from (place, file name, value) entries."""
    wanted = {Path(probe.name).stem: probe.name for probe in probes}
    found: dict[str, tuple[str, Value]] = {}
    for place, file, value in entries:
        stem = PureWindowsPath(file).name.partition(".")[0].casefold()  # Takes both separators.
        if stem not in wanted:
            raise UbiasError(
                f"{source}, {place}: {file!r} is not one of this key's probes. Remove it, or use "
                "the key that the probes came from."
            )
        if stem in found:
            raise UbiasError(
                f"{source}, {place}: {wanted[stem]} is repeated from {found[stem][0]}. Keep the "
                "first answer that the suspect gave."
            )
        found[stem] = (place, value)
    if missing := [name for stem, name in wanted.items() if stem not in found]:
        raise UbiasError(
            f"{source}: answers are missing for {len(missing)} of the {len(probes)} probes:"
            f"{listing(missing, 10)}Add them: a verdict needs all."
        )
    return [found[stem][1] for stem in wanted]


def save_answers(
    path: Path, probes: Sequence[Probe], answers: Sequence[Answer], names: Sequence[Label] | None
) -> None:
    """Write answers in the form that the classes above read."""
    pairs = list(zip(probes, answers, strict=True))
    if probes[0].key.task == "seg":
        with staged(path) as stage:
            for probe, answer in pairs:
                mask = np.array(IGNORE if answer is None else answer, np.uint8, ndmin=2)
                (stage / probe.name).write_bytes(encode_png(mask))
        return

    def text(label: Answer) -> str:
        if isinstance(label, int) and names and 0 <= label < len(names):
            label = names[label]
        return ABSTAIN if label is None else str(label)

    write_pairs(path, _COLUMNS, ((probe.name, text(answer)) for probe, answer in pairs))
