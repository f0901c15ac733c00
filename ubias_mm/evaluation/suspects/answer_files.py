"""Answers collected for `ubias probes`: matching files to probes, and a folder of masks."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import numpy as np
from mmseg.datasets import PascalVOCDataset

from ubias_mm.datasets.images import encode_png
from ubias_mm.datasets.layouts.source import image_paths
from ubias_mm.datasets.masks import read_mask, values_present
from ubias_mm.datasets.release import staged, write_private
from ubias_mm.errors import UbiasError, listing
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.suspects.base import DatasetFacts, Query, Suspect, file_sha256
from ubias_mm.watermark.assignment import IGNORE

FOREIGN_HINT = "give a --label-map, or `--labels foreign` to match them from the controls"

Value = TypeVar("Value")


class MaskFolder(Suspect):
    """A mask of class indices for each probe, under the probe's name and of any size.

    Args:
        names: Those of all the key's probes, asked for or not.
    """

    def __init__(
        self, folder: Path, dataset: DatasetFacts, labels: str | None, names: Iterable[str]
    ) -> None:
        self.folder, self.dataset, self.foreign = folder, dataset, labels == "foreign"
        self.names, self.identity = list(names), {"answers": str(folder)}

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        files = [(path.name, path.name, path) for path in map(Path, image_paths(self.folder))]
        paths = one_for_each(queries, self.names, files, self.folder)
        digests = "".join(map(file_sha256, paths)).encode()
        self.identity["answers SHA-256"] = hashlib.sha256(digests).hexdigest()
        count = len(self.dataset.classes)
        palette = PascalVOCDataset.METAINFO["palette"] if count == 21 else None
        binary = count == 2 and not any((read_mask(path) % IGNORE).any() for path in paths)
        for path in paths:
            mask = read_mask(path, palette)
            wrong = [value for value in values_present(mask) if count <= value < IGNORE]
            if wrong and not self.foreign:
                raise UbiasError(
                    f"{path}: the label {wrong[0]} matches no class; they go from 0 to "
                    f"{count - 1}. If the suspect has its own labels, {FOREIGN_HINT}."
                )
            yield Answer(mask // IGNORE if binary else mask)


def one_for_each(
    queries: Sequence[Query],
    names: Sequence[str],
    entries: Iterable[tuple[str, str, Value]],
    source: Path,
) -> list[Value]:
    """The values in the queries' order, from (place, file name, value) entries."""
    known = {_stem(name): name for name in names}
    found: dict[str, tuple[str, Value]] = {}
    for place, file, value in entries:
        if (stem := _stem(file)) not in known:
            raise UbiasError(
                f"{source}, {place}: {file!r} is not one of this key's probes. Remove it, or use "
                "the key that the probes came from."
            )
        if stem in found:
            raise UbiasError(
                f"{source}, {place}: {known[stem]} is repeated from {found[stem][0]}. Keep the "
                "first answer that the suspect gave."
            )
        found[stem] = (place, value)
    if missing := [query.name for query in queries if _stem(query.name) not in found]:
        raise UbiasError(
            f"{source}: answers are missing for {len(missing)} of the {len(queries)} probes:"
            f"{listing(missing, 10)}Add them, or give the --queries that the probes were "
            "written with."
        )
    return [found[_stem(query.name)][1] for query in queries]


def _stem(file: str) -> str:
    return PureWindowsPath(file).name.partition(".")[0].casefold()  # Takes both separators.


def save_masks(folder: Path, queries: Sequence[Query], answers: Sequence[Answer]) -> None:
    """In the form that `MaskFolder` reads."""
    with staged(folder) as stage:
        stage.chmod(0o700)
        for query, answer in zip(queries, answers, strict=True):
            mask = np.array(IGNORE if answer.label is None else answer.label, np.uint8, ndmin=2)
            write_private(stage / query.name, encode_png(mask))
