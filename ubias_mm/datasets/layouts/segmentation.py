"""VOC folders and mmseg's img_dir and ann_dir, with a check of every mask."""

import os
from pathlib import Path

import numpy as np
from mmseg.datasets import PascalVOCDataset

from ubias_mm.datasets.images import open_image, read_bytes, upright_shape
from ubias_mm.datasets.layouts.source import (
    NoSuchSplit,
    Sample,
    Source,
    as_path,
    class_names_in,
    find_folder,
    image_paths,
    read_lines,
    split_folder,
)
from ubias_mm.datasets.masks import INVALID, Palette, label_table, read_mask, values_present
from ubias_mm.errors import UbiasError, listing
from ubias_mm.ranks import check_all
from ubias_mm.watermark.key import IGNORE

_VOC_LISTS = Path("ImageSets", "Segmentation")
_REMEDY = "Correct these masks, or take their images out of the split."


def find_voc(root: Path) -> Path | None:
    """The VOC folder that is `root`, or the only one inside it, as in a VOCdevkit."""
    if (root / _VOC_LISTS).is_dir():
        return root
    years = sorted(lists.parents[1] for lists in root.glob(f"VOC*/{_VOC_LISTS.as_posix()}"))
    if len(years) > 1:
        raise UbiasError(f"{root} holds several VOC folders. Give one of them:{listing(years)}")
    return years[0] if years else None


def read_voc(root: Path, voc: Path, split: str | None) -> Source:
    """`split` may join lists with "+". The default is train, with SBD's aug if it is there."""
    lists = {path.stem: path for path in sorted((voc / _VOC_LISTS).glob("*.txt"))}
    augmented = voc / "SegmentationClassAug"
    if split is None:
        split = "train" if "train" in lists else "trainval"
        split += "+aug" if "aug" in lists and augmented.is_dir() else ""
    images = _by_stem(voc / "JPEGImages")
    samples: dict[str, Sample] = {}
    for name in split.split("+"):
        if name not in lists:
            raise NoSuchSplit(
                f"{voc / _VOC_LISTS}: there is no {name}.txt. Give --split one of: "
                f"{', '.join(lists)}."
            )
        folder = augmented if name.endswith("aug") else voc / "SegmentationClass"
        masks = _by_stem(folder)
        for _, stem in read_lines(lists[name]):
            stem = as_path(stem)
            image = images.get(stem, str(voc / "JPEGImages" / f"{stem}.jpg"))
            samples.setdefault(stem, Sample(image, mask=masks.get(stem, f"{folder / stem}.png")))
    info = PascalVOCDataset.METAINFO
    return segmentation_source(
        list(samples.values()),
        split,
        root,
        class_names_in(voc),
        palette=info["palette"],
        usual_classes=list(info["classes"]),
    )


def find_image_and_mask_folders(root: Path) -> tuple[Path, Path] | None:
    images = find_folder(root, "img_dir", "images")
    masks = find_folder(root, "ann_dir", "annotations", "masks")
    return (images, masks) if images and masks else None


def read_image_and_mask_folders(root: Path, images: Path, masks: Path, split: str | None) -> Source:
    folder, split = split_folder(images, split)
    mask_folder = masks if folder == images else find_folder(masks, split) or masks / split
    found = _by_stem(mask_folder)
    samples = [
        Sample(
            path, mask=found.get(_stem(path, folder), f"{mask_folder / _stem(path, folder)}.png")
        )
        for path in image_paths(folder)
    ]
    return segmentation_source(samples, split, root, class_names_in(root))


def segmentation_source(
    samples: list[Sample],
    split: str,
    root: Path,
    classes: list[str] | None,
    loader: np.ndarray | None = None,
    palette: Palette | None = None,
    usual_classes: list[str] | None = None,
) -> Source:
    """Check every mask, and settle the classes and the label table from the values found.

    Args:
        classes: The names, if the dataset states them.
        loader: What the dataset's config turns each value into.
        usual_classes: The names to assume otherwise, unless the masks are binary.
    """
    values = check_all(
        lambda sample: _inspect(sample, palette), samples, "Reading masks", _REMEDY, len(samples)
    )
    found = set().union(*values)
    if classes is None:
        count = max(found - {IGNORE}, default=0) + 1
        classes = usual_classes or [str(label) for label in range(count)]
        classes = classes if count > 2 else ["background", "foreground"]
    if len(classes) > INVALID:
        raise UbiasError(f"{root}: masks can have at most {INVALID} classes. Merge some of them.")
    table = label_table(len(classes), loader)
    if len(classes) == 2 and found == {0, IGNORE} and table[0] == 0:
        table[IGNORE] = 1
    if wrong := [
        f"{sample.mask}: the label {value} is out of range"
        for sample, present in zip(samples, values, strict=True)
        for value in present
        if table[value] == INVALID
    ]:
        raise UbiasError(
            f"The dataset has {len(classes)} classes, and {IGNORE} for ignored pixels, but:"
            f"{listing(wrong)}{_REMEDY} Or list all classes in {root / 'classes.txt'}."
        )
    return Source("seg", classes, samples, split, root, label_table=table, palette=palette)


def _inspect(sample: Sample, palette: Palette | None) -> list[int]:
    if sample.mask is None or not os.path.isfile(sample.mask):
        raise UbiasError(f"{sample.mask}: the mask of {sample.path} is missing")
    mask = read_mask(sample.mask, palette)
    height, width = upright_shape(open_image(read_bytes(sample.path), sample.path, decode=False))
    if mask.shape != (height, width):
        raise UbiasError(
            f"{sample.mask}: the mask is {mask.shape[1]}x{mask.shape[0]}, but {sample.path} is "
            f"{width}x{height}"
        )
    return values_present(mask).tolist()


def _stem(path: str, folder: Path) -> str:
    return os.path.splitext(os.path.relpath(path, folder))[0]


def _by_stem(folder: Path) -> dict[str, str]:
    return {_stem(path, folder): path for path in image_paths(folder)} if folder.is_dir() else {}
