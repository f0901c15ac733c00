"""Deciding which of a dataset's files a release may hold."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ubias_mm.datasets.images import ImageFile, is_image_name, open_image, read_bytes
from ubias_mm.datasets.inspection import COPY, Finding, inspect, inspect_other_columns
from ubias_mm.datasets.originals import Likeness, Originals
from ubias_mm.datasets.release import PRIVATE_MARKER
from ubias_mm.datasets.tree import Tree
from ubias_mm.errors import UbiasError, listing
from ubias_mm.ranks import shared_map
from ubias_mm.watermark import key_file
from ubias_mm.watermark.index import digest_file

_LARGEST_PROBE = 2048
_RENAMED_PROBE = Finding("private: a probe")


@dataclass(frozen=True)
class LeftOut:
    """A file, or a folder with all in it, by its path from the dataset's root."""

    path: str
    reason: str


@dataclass(frozen=True)
class Contents:
    """What a release holds, by the paths in the dataset.

    Attributes:
        stand_ins: For each exact copy of a marked image in another split, that image's path.
    """

    folders: list[str]
    files: list[str]
    stand_ins: dict[str, str]
    left_out: list[LeftOut]


def screen(tree: Tree, originals: Originals, is_probe: Callable[[np.ndarray], bool]) -> Contents:
    """`is_probe` tells whether an image is one of the key's probes."""
    _refuse_keys(tree.others)
    index = originals.key.index
    known = shared_map(lambda path: _is_cleared(path, originals), tree.others, "Screening")
    unknown = [path for path, cleared in zip(tree.others, known, strict=True) if not cleared]
    if tree.source.shards or any(is_image_name(os.path.basename(path)) for path in unknown):
        _ = originals.gallery  # Before the workers start, so that they share it.

    def look(path: str) -> Finding | None:
        try:
            with open(path, "rb") as file:
                finding = inspect(file, path, originals)
        except OSError as error:
            raise UbiasError(f"{path}: cannot be read ({error.strerror}). Repair it.") from error
        # A control may be an unmarked image as it is, and another split may have that too.
        may_be_probe = not finding or (finding.harmless and not tree.is_in_a_split(path))
        if may_be_probe and _holds_probe(path, is_probe):
            return _RENAMED_PROBE
        return finding

    looked = zip(unknown, shared_map(look, unknown, "Looking for originals"), strict=True)
    findings = {path: finding for path, finding in looked if finding}
    _require_publishable_labels(tree, originals, findings)
    by_row = dict(zip(originals.rows, originals.source.samples, strict=True))
    stand_ins = {}
    for path in [p for p, f in findings.items() if f.reason == COPY and tree.is_in_a_split(p)]:
        if findings[path].harmless:
            del findings[path]
        elif is_image_name(os.path.basename(path)):
            rows = [r for r in index.rows_with_file(digest_file(read_bytes(path))) if r in by_row]
            if rows:
                stand_ins[path] = by_row[rows[0]].path
                del findings[path]
    # The gaps in a folder of copies would show which images are marked, so all its copies go.
    spoilt = {_top(tree, p) for p, f in findings.items() if f.reason == COPY and not f.harmless}
    dropped = {
        p: f.reason for p, f in findings.items() if not f.harmless or _top(tree, p) in spoilt
    }
    return _contents(tree, tree.clutter | dropped, dropped.keys(), stand_ins)


def _require_publishable_labels(
    tree: Tree, originals: Originals, findings: dict[str, Finding]
) -> None:
    """The release would be useless without them, so they cannot just be left out."""
    source = tree.source
    found = shared_map(partial(inspect_other_columns, originals=originals), source.shards, "Shards")
    needed = dict(zip(source.shards, found, strict=True))
    if source.columns and not source.shards:
        table = os.path.join(str(source.root), os.path.normpath(str(source.columns.file)))
        needed[table] = findings.get(table)
    for path, finding in needed.items():
        if finding and not finding.harmless:
            raise UbiasError(
                f"{path}: beside the labels, a column holds {finding.reason}. Remove that column, "
                "and run the command again with the same key."
            )


def _is_cleared(path: str, originals: Originals) -> bool:
    if originals.key.index.cleared_digests is not None and is_image_name(os.path.basename(path)):
        with suppress(UbiasError):
            return originals.by_digest(read_bytes(path)) == Likeness.NONE
    return False


def _holds_probe(path: str, is_probe: Callable[[np.ndarray], bool]) -> bool:
    if is_image_name(os.path.basename(path)):
        with suppress(UbiasError):
            header = open_image(content := read_bytes(path), path, decode=False)
            if header.format == "PNG" and max(header.size) <= _LARGEST_PROBE:
                pixels = ImageFile.decode(content, path, decoded_before=True).pixels
                return is_probe(pixels)
    return False


def _top(tree: Tree, path: str) -> str:
    return tree.relative(os.path.dirname(path)).partition(os.sep)[0]


def _contents(
    tree: Tree, reasons: dict[str, str], dropped: Set[str], stand_ins: dict[str, str]
) -> Contents:
    """A folder that loses all its files goes too, and is reported in their place."""

    def above(path: str) -> Iterator[str]:
        """From the top down, without the root."""
        parts = tree.relative(path).split(os.sep)
        return (os.sep.join(parts[:depth]) for depth in range(1, len(parts)))

    files = [path for path in tree.files if path not in dropped]
    homes = {os.path.join(os.path.dirname(path), "") for path in files}
    kept = {folder for home in homes for folder in above(home)}
    # An empty class must stay, or the others would be renumbered.
    kept |= {tree.relative(f) for f in tree.folders if tree.is_in_a_split(f + os.sep)}
    causes: dict[str, Counter[str]] = {}
    for path, reason in reasons.items():
        whole = next((folder for folder in above(path) if folder not in kept), tree.relative(path))
        causes.setdefault(whole, Counter())[reason] += 1
    folders = [
        folder
        for folder in tree.folders
        if tree.relative(folder) in kept or causes.keys().isdisjoint(above(folder + os.sep))
    ]
    left_out = [
        LeftOut(Path(path).as_posix(), "; ".join(why)) for path, why in sorted(causes.items())
    ]
    return Contents(folders, files, stand_ins, left_out)


def _refuse_keys(files: list[str]) -> None:
    def is_private(path: str) -> bool:
        if not os.path.isfile(path):
            raise UbiasError(f"{path}: a broken link or a special file. Repair or remove it.")
        return os.path.basename(path) == PRIVATE_MARKER or key_file.is_key(path)

    found = shared_map(is_private, files, "Looking for keys")
    if private := [path for path, is_one in zip(files, found, strict=True) if is_one]:
        raise UbiasError(
            f"The dataset holds a key or a folder of fit's working files:{listing(private)}"
            "Move them out of it, or they would be published."
        )
