"""A folder of images beside a folder of masks, with the splits inside or around them."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ubias_mm.datasets.folders import holds_images, image_paths
from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.annotations import annotations_beside
from ubias_mm.datasets.layouts.mask_meaning import Stated
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.segmentation import segmentation_source
from ubias_mm.datasets.layouts.source import (
    Sample,
    Source,
    class_names_in,
    find_folder,
    split_folder,
    subfolders,
)
from ubias_mm.datasets.masks import loader_table
from ubias_mm.datasets.mmseg_labels import metainfo
from ubias_mm.errors import UbiasError, listing
from ubias_mm.watermark.key import Key

_ADE_SPLITS = ("training", "validation")
_MOST_FOLDERS = 12  # Among more, `photos` and `mask` are two of the classes.


class MaskFolders(NamedTuple):
    images: Path
    masks: Path
    split: str


def read_mask_folders(request: Request) -> Source | None:
    root = request.path
    inner = find_folder(root, "ADEChallengeData2016")  # As its archive unpacks.
    folders = _find_mask_folders(inner or root, request.split)
    return folders and _read(root, folders, request.settled, request.seg_key)


def _find_mask_folders(root: Path, split: str | None) -> MaskFolders | None:
    """As in `images/train` with `masks/train`, or `train/images` with `train/masks`."""
    if pair := _pair_in(root):
        images, name = split_folder(pair[0], split)
        masks = pair[1] if images == pair[0] else find_folder(pair[1], name) or pair[1] / name
        return MaskFolders(images, masks, name)
    folder = find_folder(root, *([split] if split else names.TRAINING_SPLITS))
    if folder and (pair := _pair_in(folder)):
        return MaskFolders(*pair, folder.name)
    return None


def _pair_in(parent: Path) -> tuple[Path, Path] | None:
    folders = {names.plain(name): path for name, path in subfolders(parent).items()}
    many = len(folders) > _MOST_FOLDERS

    def first(choices: tuple[str, ...]) -> Path | None:
        present = (folders[name] for name in choices if name in folders)
        return next(filter(holds_images, present), None)

    images = first(names.IMAGE_FOLDERS[:2] if many else names.IMAGE_FOLDERS)
    masks = first(names.MASK_FOLDERS)
    return (images, masks) if images and masks else None


def _read(root: Path, folders: MaskFolders, settled: bool, key: Key | None) -> Source:
    """`settled`: the user or a key has said that this is segmentation."""
    paths = image_paths(folders.images)
    annotations = annotations_beside({folders.images: paths})
    if annotations and not settled:
        raise UbiasError(
            "These files look like masks or depth maps of the images beside them:"
            f"{listing(annotations)}Give `--task seg` to copy them unmarked, or move them."
        )
    left_out = set(annotations)
    samples = _pair_up([path for path in paths if path not in left_out], folders)
    classes = class_names_in(root, folders.images.parent)
    source = masks_as_stated(samples, folders.split, root, classes, key)
    return replace(source, annotations=annotations)


def masks_as_stated(
    samples: list[Sample], split: str, root: Path, classes: list[str] | None, key: Key | None
) -> Source:
    """With these class names, if any, or else as ADE20K's if they are that."""
    usual = metainfo("ade")["classes"]
    # A key may have been fitted with 0 as a class, and its reading stands.
    may_be_ade = not (key and key.label_table[0] == 0) and len(classes or usual) == len(usual)
    ade = Stated(classes or list(usual), loader_table(True, None))
    stated = ade if may_be_ade and _named_ade20k(root, samples) else Stated(classes)
    source = segmentation_source(samples, split, root, stated, key)
    # Under other names, it is known by its splits and its labels from 0 to 150.
    if may_be_ade and source.split in _ADE_SPLITS and len(source.classes) == len(usual) + 1:
        source = segmentation_source(samples, split, root, ade, key)
    return source


def _named_ade20k(root: Path, samples: list[Sample]) -> bool:
    """Its masks have 0 for ignored pixels, which nothing in them shows."""
    return (
        (root / "objectInfo150.txt").is_file()
        or names.plain(root.name).startswith(("adechallengedata", "ade20k", "sceneparse150"))
        or any(Path(sample.path).name.startswith("ADE_") for sample in samples[:1])
    )


def _pair_up(images: list[str], folders: MaskFolders) -> list[Sample]:
    """A mask has its image's name, or that with a word such as `_mask`, in any letter case."""
    files = image_paths(folders.masks) if folders.masks.is_dir() else []
    exact = {names.relative_stem(path, folders.masks): path for path in files}
    stems = {path: names.relative_stem(path, folders.images) for path in images}
    taken = set(stems.values())
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    tagged: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for stem in (stem for stem in exact if stem not in taken):
        alike[names.subject(stem)].append(exact[stem])
        if start := names.untagged(stem):
            tagged[names.subject(start)].append(exact[stem])
    uses = Counter(names.subject(stem) for stem in taken if stem not in exact)

    def mask_of(image: str) -> str:
        if (stem := stems[image]) in exact:
            return exact[stem]
        subject = names.subject(stem)
        found = alike.get(subject) or tagged.get(subject) or []
        if len(found) > 1 or (found and uses[subject] > 1):
            raise UbiasError(
                f"{image}: the names do not tell whether its mask is:{listing(found)}Give each "
                "mask its image's name, or give an mmseg config with a seg_map_suffix as DATA."
            )
        return found[0] if found else f"{folders.masks / stem}.png"

    return [Sample(image, mask=mask_of(image)) for image in images]
