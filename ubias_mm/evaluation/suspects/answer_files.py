"""Answers collected for `ubias probes`: matching files to probes, and a folder of masks."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ubias_mm.datasets.folders import image_paths
from ubias_mm.datasets.images import open_image, read_bytes
from ubias_mm.datasets.masks import read_mask, values_present
from ubias_mm.datasets.mmseg_labels import metainfo
from ubias_mm.datasets.release import staged, write_private
from ubias_mm.errors import UbiasError, listing
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.pixel_scores import PixelScores
from ubias_mm.evaluation.suspects.base import DatasetFacts, Query, Suspect, file_sha256
from ubias_mm.evaluation.suspects.mask_outputs import MaskReader
from ubias_mm.watermark.assignment import IGNORE

FOREIGN_HINT = "give a --label-map, or `--labels foreign` to match them from the controls"
_SAVED_SCORES = "ubias scores"  # A text chunk in a saved mask.


class MaskFolder(Suspect):
    """For each probe, under its name and of any size: a mask of indices, or scores as .npy.

    Args:
        names: Those of all the key's probes, asked for or not.
    """

    def __init__(
        self, folder: Path, dataset: DatasetFacts, labels: str | None, names: Iterable[str]
    ) -> None:
        self.folder, self.dataset, self.foreign = folder, dataset, labels == "foreign"
        self.names, self.identity = list(names), {"answers": str(folder)}

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        arrays = [path for path in sorted(self.folder.rglob("[!.]*")) if _is_array(path)]
        found = arrays or map(Path, image_paths(self.folder))  # Scores hold their masks too.
        files = [(path.name, path.name, path) for path in found]
        paths = one_for_each(queries, self.names, files, self.folder)
        digests = "".join(map(file_sha256, paths)).encode()
        self.identity["answers SHA-256"] = hashlib.sha256(digests).hexdigest()
        count = len(self.dataset.classes)
        answers = self._arrays(paths, queries) if arrays else self._masks(paths)
        for path, answer in zip(paths, answers, strict=True):
            wrong = [v for v in values_present(np.asarray(answer.label)) if count <= v < IGNORE]
            if wrong and not self.foreign:
                raise UbiasError(
                    f"{path}: the label {wrong[0]} matches no class; they go from 0 to "
                    f"{count - 1}. If the suspect has its own labels, {FOREIGN_HINT}."
                )
            yield answer

    def _masks(self, paths: Sequence[Path]) -> Iterator[Answer]:
        count = len(self.dataset.classes)
        palette = metainfo("voc")["palette"] if count == 21 else None
        binary = count == 2 and not any((read_mask(path) % IGNORE).any() for path in paths)
        for path in paths:
            mask = read_mask(path, palette)
            text = open_image(read_bytes(path), path, decode=False).info.get(_SAVED_SCORES)
            try:
                scores = PixelScores.from_text(text) if text else None
            except (ValueError, UbiasError) as error:
                raise UbiasError(f"{path}: its scores are damaged. Save them again.") from error
            yield Answer(mask // IGNORE if binary else mask, pixel_scores=scores)

    def _arrays(self, paths: Sequence[Path], queries: Sequence[Query]) -> Iterator[Answer]:
        reader = MaskReader(self.dataset.classes)
        for path, query in zip(paths, queries, strict=True):
            try:
                values = np.lib.format.open_memmap(path, "r")
                yield reader.read(values, query.image().shape[:2])
            except (ValueError, OSError) as error:
                raise UbiasError(
                    f"{path}: {error}. Save one array of (classes, height, width) with numpy.save."
                ) from error


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def one_for_each[Value](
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
            chunks, content = PngInfo(), io.BytesIO()
            if answer.pixel_scores:
                chunks.add_text(_SAVED_SCORES, answer.pixel_scores.as_text())
            Image.fromarray(mask).save(content, "PNG", pnginfo=chunks)
            write_private(stage / query.name, content.getvalue())
