"""`trace`: whose copy are these files from?"""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ubias_mm.datasets import ledger
from ubias_mm.datasets.folders import walk
from ubias_mm.datasets.images import (
    ImageFile,
    is_image_name,
    looks_like_image,
    read_bytes,
    sketch_file,
)
from ubias_mm.errors import UbiasError
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark import sketches
from ubias_mm.watermark.coin_test import CoinTest, least_p_value
from ubias_mm.watermark.copies import Attribution, named, whose_copies
from ubias_mm.watermark.evidence import DEFAULT_ALPHA, check_alpha
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.twin_likeness import Likeness, likeness, preference
from ubias_mm.watermark.twins import Twins


@dataclass(frozen=True)
class Trace:
    """What some files say of the copy that they came from.

    Attributes:
        verdict: "detected", "not_detected", or "inconclusive" if too few of them have twins.
        p_value: For the files being from any copy, the public one included.
        licensees: Each one's p-value, multiplied by their number and by the looks.
        named: The licensees whose copy is proved, the clearest first.
        images: How many files were read as images, and `skipped` how many were not.
        matched: How many of the key's images with twins they show. Copies of one count once.
    """

    verdict: str
    reason: str
    p_value: float
    min_p_value: float
    alpha: float
    looks: int
    licensees: dict[str, float]
    named: list[str]
    images: int
    skipped: int
    matched: int
    key_fingerprint: str


def trace(
    path: str | Path,
    key: str | Path | Key,
    *,
    licensee: str | Sequence[str] = (),
    alpha: float = DEFAULT_ALPHA,
    looks: int = 1,
) -> Trace:
    """Test found files against the coins of every copy. No model is needed.

    The files may be renamed, resized, re-saved and mixed with other images.

    Args:
        path: A folder, which is searched to any depth.
        licensee: Names to test beside those in the key's ledger, as when that is lost.
        alpha: The accepted chance of a false accusation.
        looks: How many sets of files or retries share alpha.

    Example:
        >>> trace("found", "owner.key").named
    """
    check_alpha(alpha, looks)
    key = Key.load(key)
    if not key.twins:
        raise UbiasError(
            f"{key.path}: this key has no twins, so all its copies are the same. Fit a key with "
            "the default preset for the next release."
        )
    names = ledger.licensees(key, licensee)
    files = _files(Path(path).expanduser())
    sketched = zip(files, parallel_map(_sketch, files, "Reading images"), strict=True)
    if not (images := {file: sketch for file, sketch in sketched if sketch}):
        raise UbiasError(f"{path}: it holds no image. Unpack any archive, and give the folder.")

    found = _likenesses(key.twins, images)
    test = CoinTest(np.array([preference(copies) for copies in found.values()]))
    copies = Attribution.of(
        {test: 1}, key.secret, key.twins.pairs.digests[list(found)].tolist(), names
    )
    p_value = min(1.0, looks * copies.p_value)
    least = least_p_value(len(found), looks * (1 + len(names)))
    licensees = {name: min(1.0, looks * p) for name, p in copies.licensees.items()}
    leakers = named(licensees, p_value, alpha)
    if p_value <= alpha:
        whose = whose_copies(leakers) if leakers else "the public copy"
        verdict, reason = "detected", f"The files are from {whose}."
    elif least > alpha:
        needed = int(np.ceil(np.log2(looks * (1 + len(names)) / alpha)))
        verdict = "inconclusive"
        reason = f"Only {len(found)} of the pictures have twins, and a verdict needs {needed}."
    else:
        verdict = "not_detected"
        reason = (
            "The files follow no known copy closely enough. They may be originals, much altered, "
            "mixed from several copies, or from a licensee whom the ledger lacks."
        )
    return Trace(
        verdict=verdict,
        reason=reason,
        p_value=p_value,
        min_p_value=least,
        alpha=alpha,
        looks=looks,
        licensees=licensees,
        named=leakers,
        images=len(images),
        skipped=len(files) - len(images),
        matched=len(found),
        key_fingerprint=key.fingerprint,
    )


def _files(path: Path) -> list[str]:
    if not path.exists():
        raise UbiasError(f"{path}: no such folder. Check the path.")
    if not path.is_dir():
        return [str(path)]
    return [os.path.join(folder, name) for folder, names in walk(path) for name in names]


def _sketch(path: str) -> bytes | None:
    """A file is known by its content, since a renamed one may have lost its suffix."""
    with suppress(UbiasError, OSError):
        if os.path.isfile(path) and (is_image_name(os.path.basename(path)) or _sniffs(path)):
            # A damaged file can do no harm here, so it gets the quicker decoder.
            return sketch_file(read_bytes(path), path, decoded_before=True)
    return None


def _sniffs(path: str) -> bool:
    with open(path, "rb", buffering=0) as file:
        return looks_like_image(file.read(16))


def _likenesses(twins: Twins, images: dict[str, bytes]) -> dict[int, list[Likeness]]:
    """By pair. The files are matched to the originals, so the coins play no part."""
    views = (twins.pairs.view(pair) for pair in range(len(twins.pairs)))
    gallery = sketches.Gallery(sketches.stack(list(map(sketches.sketch, views))))
    nearest = gallery.nearest(sketches.stack(list(images.values()))).tolist()
    candidates = [(pair, path) for pair, path in zip(nearest, images, strict=True) if pair >= 0]

    def compare(candidate: tuple[int, str]) -> Likeness | None:
        pair, path = candidate
        return likeness(twins, pair, ImageFile.decode(read_bytes(path), path, True).pixels)

    found = defaultdict(list)
    compared = parallel_map(compare, candidates, "Comparing with the twins")
    for (pair, _), result in zip(candidates, compared, strict=True):
        if result:
            found[pair].append(result)
    return dict(sorted(found.items()))
