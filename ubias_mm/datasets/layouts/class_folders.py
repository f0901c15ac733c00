"""A folder per class."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ubias_mm.datasets.folders import holds_images, image_paths
from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.annotations import annotation_folders, annotations_beside
from ubias_mm.datasets.layouts.look_alikes import LIST_THEM, refuse_look_alikes
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.source import (
    NoSuchSplit,
    Sample,
    Source,
    as_text,
    find_folder,
    split_folder,
    subfolders,
)
from ubias_mm.errors import UbiasError, in_a_line, listing


def read_class_folders(request: Request) -> Source:
    """Masks and depth maps never become samples."""
    root, split, settled = request.path, request.split, request.settled
    folder, name = _split_folder(root, split)
    classes = subfolders(folder)
    images = {path: image_paths(path) for path in classes.values()}
    if not settled:
        refuse_look_alikes(root, folder, images, splits_settled=split == "all")
    annotations = set(_annotations(images, settled))
    samples = [
        Sample(path, label)
        for label, paths in enumerate(images.values())
        for path in paths
        if path not in annotations
    ]
    classes_as_text = list(map(as_text, classes))
    return Source("cls", classes_as_text, samples, name, root, annotations=sorted(annotations))


def _split_folder(root: Path, split: str | None) -> tuple[Path, str]:
    """A folder called `train`, or `all`, is a split if it holds classes, and else a class."""
    folder, name = split_folder(root, split)
    if folder == root or split not in (None, "all"):
        return folder, name
    is_flat = not any(map(holds_images, subfolders(folder).values()))
    if split == "all":
        return (root, split) if is_flat else (folder, name)
    others = [path.name for path in subfolders(root).values() if path != folder]
    if find_folder(root, *names.EVALUATION_SPLITS) or not others:
        return folder, name
    if is_flat:
        return root, "all"
    if len(others := [other for other in others if holds_images(root / other)]) > 1:
        raise NoSuchSplit(
            f"{folder}: this may be the training split, or a class beside {in_a_line(others)}. "
            f"Give `--split {name}` if it is the split, or `--split all` if it is a class."
        )
    return folder, name


def _annotations(images: Mapping[Path, Sequence[str]], settled: bool) -> list[str]:
    beside = annotations_beside(images)
    known = set(beside)
    rest = {folder: [p for p in paths if p not in known] for folder, paths in images.items()}
    folders = annotation_folders(rest)
    if folders and not settled:
        raise UbiasError(
            f"{folders[0]}: its files look like the masks or depth maps of another folder's "
            "images, not like a class. For segmentation, name the two folders images and masks, "
            "or give an mmseg config as DATA. If the other folders are classes, give `--task "
            f"cls`, and this one is copied unmarked. If it is a class too, {LIST_THEM}."
        )
    if beside and not settled:
        raise UbiasError(
            f"These files look like masks or depth maps of the images beside them:{listing(beside)}"
            "Give `--task cls` to take the folders as classes and copy these files unmarked. For "
            "segmentation, move them to a masks folder beside an images folder."
        )
    return beside + [path for folder in folders for path in rest[folder]]
