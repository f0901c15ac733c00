"""One pass over a split: is every image readable, which can be marked, and what are they like?"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ubias_mm.datasets.depth import HIGH_BYTE
from ubias_mm.datasets.foreign_images import count_foreign_images
from ubias_mm.datasets.images import enough_memory
from ubias_mm.datasets.jpeg import JpegSettings, jpeg_settings
from ubias_mm.datasets.layouts import Sample, Source
from ubias_mm.datasets.other_images import Copies, find_copies
from ubias_mm.datasets.reencode import obstacle
from ubias_mm.datasets.tree import Tree, cluttered_samples, without_samples
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import check_all
from ubias_mm.watermark import sketches
from ubias_mm.watermark.assignment import IGNORE, NONE
from ubias_mm.watermark.index import ImageIndex, digest_file, digest_pixels

PHOTO_SIDE = 96
_IN_ANOTHER_SPLIT = "a copy in another split"
_BACKGROUND_NAMES = ("background", "bg")


class _Facts(NamedTuple):
    pixel_digest: int
    high_byte_digest: int
    file_digest: int
    sketch: bytes
    shape: tuple[int, ...]
    colourless: bool
    mean_colour: bytes
    obstacle: str | None
    jpeg: JpegSettings | None
    areas: dict[int, int]


@dataclass
class Survey:
    """What `fit` knows of a split before training.

    Attributes:
        index: A row for each of the source's samples.
        high_byte_digests: uint64. They differ from the pixel digests for data of 8 to 14 bits
            in 16-bit files.
        open_to_selection: (images,) bool, those that the rate is a share of.
        markable: (images,) bool.
        coverage: (images,) the share of each image that its class in the index covers.
        obstacles: How many images cannot be marked, for each reason.
        marked_classes: The classes that get marks.
        object_classes: All but a background, which is named so or covers most of the dataset.
        has_objects: (images,) bool.
        shape: The height and width of the image with the median short side.
        grey: Whether most images have no colour.
        mean_colour: From 0 to 1.
        jpeg: The commonest JPEG settings, if most images are JPEG.
    """

    source: Source
    index: ImageIndex
    high_byte_digests: np.ndarray
    open_to_selection: np.ndarray
    markable: np.ndarray
    coverage: np.ndarray
    obstacles: Counter[str]
    marked_classes: list[int]
    object_classes: list[int]
    has_objects: np.ndarray
    shape: tuple[int, ...]
    grey: bool
    mean_colour: list[float]
    jpeg: JpegSettings | None

    @property
    def photos(self) -> bool:
        return min(self.shape) >= PHOTO_SIDE


def take_survey(source: Source) -> Survey:
    known_jpeg: dict[JpegSettings | None, JpegSettings | None] = {}

    source = without_samples(source, cluttered_samples(source))

    def inspect(sample: Sample) -> _Facts:
        with enough_memory(sample.path):
            return facts_of(sample)

    def facts_of(sample: Sample) -> _Facts:
        file = sample.read()
        pixels, jpeg, labels = file.pixels, jpeg_settings(file.stored), source.labels(sample)
        digest, loaded = digest_pixels(pixels), file.with_shift(HIGH_BYTE)
        return _Facts(
            digest,
            digest if loaded is file else digest_pixels(loaded.pixels),
            digest_file(file.content),
            sketches.sketch(pixels),
            pixels.shape[:2],
            _is_colourless(pixels),
            bytes(map(round, cv2.mean(pixels)[:3])),
            obstacle(file),
            known_jpeg.setdefault(jpeg, jpeg),
            _areas(labels) if isinstance(labels, np.ndarray) else {labels: pixels[..., 0].size},
        )

    facts = check_all(inspect, source.samples, "Reading images", "Repair or remove them.")
    grey = sum(image.colourless for image in facts) * 2 > len(facts)
    tree, gallery = Tree(source), sketches.Gallery(sketches.stack([i.sketch for i in facts]))
    file_digests = np.array([image.file_digest for image in facts], np.uint64)
    copies = find_copies(tree, file_digests, gallery)
    reasons = _reasons(facts, grey, gallery.repeated(), copies)
    usable = [image for image, reason in zip(facts, reasons, strict=True) if not reason]
    obstacles = Counter(filter(None, reasons)) + count_foreign_images(tree)
    marked_classes = _marked_classes(
        source, {c for image in usable for c in image.areas} - {NONE}, obstacles
    )

    backgrounds = _backgrounds(source)

    def main_class(image: _Facts) -> int:
        classes = [c for c in image.areas if source.task == "cls" or c in marked_classes]
        return max(classes, key=lambda c: (c not in backgrounds, image.areas[c]), default=NONE)

    labels = np.array([main_class(image) for image in facts], np.int32)
    index = ImageIndex(
        np.array([image.pixel_digest for image in facts], np.uint64),
        file_digests,
        labels,
        np.zeros(0, np.uint64),
        gallery.sketches,
        copies.cleared,
    )
    markable = np.array([not reason for reason in reasons]) & (labels != NONE)
    areas = [image.areas.get(int(label), 0) for image, label in zip(facts, labels, strict=True)]
    coverage = np.divide(areas, [image.shape[0] * image.shape[1] for image in facts])
    shapes = sorted((image.shape for image in usable), key=lambda shape: (min(shape), shape))
    jpegs = Counter(image.jpeg for image in usable if image.jpeg and len(image.jpeg.tables) < 4)
    jpeg = jpegs.most_common(1)[0][0] if jpegs.total() * 2 > len(usable) else None
    shape = shapes[len(shapes) // 2]
    colours = np.frombuffer(b"".join(image.mean_colour for image in facts), np.uint8)
    objects = _object_classes(source, facts)
    return Survey(
        source=source,
        index=index,
        high_byte_digests=np.array([image.high_byte_digest for image in facts], np.uint64),
        open_to_selection=np.ones(len(facts), bool),
        markable=markable,
        coverage=coverage,
        obstacles=obstacles,
        marked_classes=marked_classes,
        object_classes=sorted(objects),
        has_objects=np.array([not objects.isdisjoint(image.areas) for image in facts]),
        shape=shape,
        grey=grey,
        mean_colour=(colours.reshape(-1, 3).mean(axis=0) / 255).tolist(),
        jpeg=jpeg,
    )


def _is_colourless(pixels: np.ndarray) -> bool:
    sample = pixels[:: max(1, len(pixels) // 64)]
    return all(np.array_equal(sample[..., 0], sample[..., channel]) for channel in (2, 1))


def _areas(mask: np.ndarray) -> dict[int, int]:
    counts = np.bincount(mask.ravel())[:IGNORE]
    return {label: count for label, count in enumerate(counts.tolist()) if count}


def _reasons(
    facts: list[_Facts], grey_dataset: bool, repeated: np.ndarray, copies: Copies
) -> list[str | None]:
    """Why each image stays unmarked. A marked one beside an unmarked copy would show the mark."""
    counts = Counter(image.pixel_digest for image in facts)

    def reason(row: int, image: _Facts) -> str | None:
        if image.obstacle:
            return image.obstacle
        if counts[image.pixel_digest] > 1:
            return "duplicate"
        if image.colourless and not grey_dataset:
            return "grey image in a colour dataset"
        if repeated[row]:
            return "near duplicate"
        return _IN_ANOTHER_SPLIT if copies.near[row] else None

    reasons = [reason(row, image) for row, image in enumerate(facts)]
    # `mark` can mark an exact copy alike, but that changes the other split: it is a last resort.
    free = (
        i for i, why, exact in zip(facts, reasons, copies.exact, strict=True) if not (why or exact)
    )
    served = {label for image in free for label in image.areas}
    for row in np.flatnonzero(copies.exact):
        if served.issuperset(facts[row].areas):
            reasons[row] = reasons[row] or _IN_ANOTHER_SPLIT
    return reasons


def _marked_classes(source: Source, present: set[int], obstacles: Counter[str]) -> list[int]:
    if len(present) < 2:
        passed_over = "".join(f" {count:,} passed over: {why}." for why, count in obstacles.items())
        raise UbiasError(
            f"{source.root or 'The dataset'}: marks need two classes with images that can be "
            f"marked, and the split {source.split!r} has {len(present)}.{passed_over} Give a "
            "dataset with at least two classes of distinct grey or RGB images."
        )
    foreground = present - _backgrounds(source)
    # With one foreground class, a model would only learn that any mark means foreground.
    return sorted(foreground if source.task == "seg" and len(foreground) > 1 else present)


def _object_classes(source: Source, facts: list[_Facts]) -> set[int]:
    areas = Counter[int]()
    for image in facts:
        areas.update(image.areas)
    largest = {label for label, area in areas.most_common(1) if 2 * area > areas.total()}
    return set(areas) - (_backgrounds(source) or largest)


def _backgrounds(source: Source) -> set[int]:
    names = (name.strip("_").casefold() for name in source.classes)
    return {label for label, name in enumerate(names) if name in _BACKGROUND_NAMES}
