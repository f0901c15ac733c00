"""Finding the masks and depth maps among files that would otherwise pass for images.

Names only suggest: class folders often number their files alike, and a class may be called
"mask". So the pixels of a few files of each suspect kind are compared with their images'.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ubias_mm.datasets.images import ImageFile
from ubias_mm.datasets.layouts import names
from ubias_mm.errors import UbiasError

_FILES_COMPARED = 6
_MOST_PAIRED_FOLDERS = 8  # Among more, only a folder's name raises the question.

Pair = tuple[str, str]
"""A file that may be an annotation, and the image that it would belong to."""


class _Look(NamedTuple):
    """`flat` is the share of pixels that equal the next, and `extreme` of black or white ones."""

    aspect: float
    grey: bool
    deep: bool
    colours: int
    flat: float
    extreme: float
    roughness: float

    @property
    def mask_like(self) -> bool:
        few = self.colours <= 8 or (self.colours <= 64 and self.flat >= 0.8)
        return few or (self.grey and self.extreme >= 0.85)


def annotations_beside(images: Mapping[Path, Sequence[str]]) -> list[str]:
    """The files that annotate an image of their own folder, from each folder's image files."""
    kinds: dict[tuple[str, ...], list[Pair]] = defaultdict(list)
    for folder, paths in images.items():
        for kind, pair in _pairs_within(folder, paths):
            kinds[kind].append(pair)
    found = (pairs for kind, pairs in kinds.items() if _annotate(pairs, kind))
    return sorted({path for pairs in found for path, _ in pairs})


def annotation_folders(images: Mapping[Path, Sequence[str]]) -> list[Path]:
    """The folders whose files annotate the images of another."""
    filled = [folder for folder, paths in images.items() if paths]
    named = [folder for folder in filled if _annotation_words(folder.name)]
    others = [folder for folder in filled if folder not in named][:_MOST_PAIRED_FOLDERS]
    suspects = filled if len(filled) <= _MOST_PAIRED_FOLDERS else named
    if not suspects:
        return []
    subjects = {folder: _by_subject(images[folder]) for folder in {*suspects, *others}}

    def annotates(folder: Path, other: Path) -> bool:
        ours, theirs = subjects[folder], subjects[other]
        pairs = [(path, theirs[subject]) for subject, path in ours.items() if subject in theirs]
        if len(pairs) * 2 < min(len(ours), len(theirs)):
            unpaired = list(zip(images[folder], images[other], strict=False))
            return folder in named and _mostly(unpaired, named=False, aligned=False)
        is_depth = names.DEPTH_WORDS.intersection(names.words(folder.name))
        if is_depth and names.plain(other.name) in names.IMAGE_FOLDERS:
            return True
        return _mostly(pairs, named=folder in named)

    return [f for f in suspects if any(annotates(f, other) for other in others if other != f)]


def _annotation_words(name: str) -> list[str]:
    return [word for word in names.words(name) if word in names.ANNOTATION_WORDS]


def _by_subject(paths: Sequence[str]) -> dict[tuple[str, ...], str]:
    stems = {path: os.path.splitext(os.path.basename(path))[0] for path in paths}
    found = {names.subject(names.untagged(stem) or ""): path for path, stem in stems.items()}
    found.pop((), None)
    whole = {names.subject(stem): path for path, stem in stems.items()}
    # A tag that every file has, as in `0001_L`, tells none apart.
    return found if len(found) == len(whole) else whole


def _pairs_within(folder: Path, paths: Sequence[str]) -> Iterator[tuple[tuple[str, ...], Pair]]:
    """Each suspect file, under its kind: what its name adds to its image's, and its suffix."""
    stems = {path: names.relative_stem(path, folder) for path in paths}
    roles = {path: _annotation_words(stem) for path, stem in stems.items()}
    images: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path in paths:
        if not roles[path]:
            images[names.subject(stems[path])].append(path)
    if not images:
        return
    any_image = next(iter(images.values()))[0]
    for path, stem in stems.items():
        suffix = os.path.splitext(path)[1].lower()
        if partners := [other for other in images.get(names.subject(stem), ()) if other != path]:
            yield ("paired", suffix, *roles[path]), (path, partners[0])
        elif roles[path]:
            yield ("unpaired", suffix, *roles[path]), (path, any_image)
        elif (start := names.untagged(stem)) and (bare := images.get(names.subject(start))):
            yield ("tagged", suffix, stem[len(start) :]), (path, bare[0])


def _annotate(pairs: list[Pair], kind: tuple[str, ...]) -> bool:
    if kind[0] == "paired" and names.DEPTH_WORDS.intersection(kind):
        return True  # These are often drawn in colour, and then look like any picture.
    named = kind[0] == "paired" and len(kind) > 2
    if named and (look := _look(pairs[0][0])) and look.mask_like:
        return True  # Even if its image is as plain.
    return _mostly(pairs, named, aligned=kind[0] != "unpaired")


def _mostly(pairs: Sequence[Pair], named: bool, aligned: bool = True) -> bool:
    """Whether most of a few pairs look like an annotation and its image.

    Args:
        named: The names say so too, so less is asked of the pixels.
        aligned: Each file is paired with its own image, and not just with any.
    """
    votes = []
    for path, partner in pairs[:: -(-len(pairs) // _FILES_COMPARED)]:
        look = _look(path)
        if look is None or (look.colours == 1 and not named) or not (image := _look(partner)):
            continue
        depth_like = look.grey and not image.grey
        if named:
            flatter = look.mask_like > image.mask_like or look.flat > image.flat + 0.3
            votes.append(depth_like or flatter or look.deep > image.deep)
        else:
            smooth = look.deep or look.roughness < min(1, image.roughness / 4)
            photo = not image.mask_like and image.extreme < 0.6
            fits = not aligned or abs(look.aspect / image.aspect - 1) < 0.02
            votes.append(photo and fits and (look.mask_like or (depth_like and smooth)))
    return sum(votes) * 2 > len(votes)


def _look(path: str) -> _Look | None:
    try:
        file = ImageFile.read(path)
    except UbiasError:
        return None  # The survey reports it, together with all the others.
    height, width = file.pixels.shape[:2]
    if width < 3:
        return None
    rows = file.pixels[:: max(1, height // 64)].astype(np.int32)
    packed, brightness = rows @ np.array([1 << 16, 1 << 8, 1]), rows.mean(axis=2)
    return _Look(
        aspect=width / height,
        grey=bool((rows == rows[..., :1]).all()),
        deep=file.stored.mode.startswith(("I", "F")),
        colours=len(np.unique(packed)),
        flat=float((np.diff(packed) == 0).mean()),
        extreme=float(((brightness <= 8) | (brightness >= 247)).mean()),
        roughness=float(np.abs(np.diff(brightness, 2)).mean()),
    )
