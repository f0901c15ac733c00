"""Recognising a dataset's layout and listing one split of it."""

import os
from pathlib import Path

from ubias_mm.datasets.layouts.annotation_file import read_annotation_file
from ubias_mm.datasets.layouts.class_folders import read_class_folders
from ubias_mm.datasets.layouts.mask_folders import find_mask_folders, read_mask_folders
from ubias_mm.datasets.layouts.mm_config import read_config
from ubias_mm.datasets.layouts.source import Sample, Source, as_text, find_folder, subfolders
from ubias_mm.datasets.layouts.voc import find_voc, read_voc
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.key import Key

__all__ = ["Sample", "Source", "read_source"]


def read_source(
    data: str | Path, split: str | None = None, task: str | None = None, key: Key | None = None
) -> Source:
    """List a split of DATA, by default the training one.

    Args:
        task: "cls" or "seg". It settles a layout that would be refused as ambiguous.
        key: A key that was fitted on this dataset, and so has settled how it is read.
    """
    path = Path(os.path.abspath(os.path.expanduser(data)))
    if task not in (None, "cls", "seg"):
        raise UbiasError(f"There is no task {task!r}. Give cls or seg.")
    if not path.exists():
        raise UbiasError(f"{data}: no such dataset. Check the path.")
    if path.is_dir():
        source = _read_folder(path, split, task, key)
    elif path.suffix == ".py":
        source = read_config(path, split, key if key and key.task == "seg" else None)
    else:
        source = read_annotation_file(path)
    if not source.samples:
        raise UbiasError(
            f"{data}: no labelled images found in the split {source.split!r}. Give a folder per "
            "class, a file of `path label` lines, a VOC folder, a folder with images and masks "
            "folders, or an mm config. Labels in a table or in COCO's or YOLO's format cannot be "
            "read. If the folders in it are the classes, give `--split all`."
        )
    if task and source.task != task:
        raise UbiasError(
            f"{data}: --task is {task}, but this is laid out as a {source.task!r} dataset. "
            "Segmentation needs a VOC folder, images and masks folders, or an mmseg config."
        )
    return source


def _read_folder(root: Path, split: str | None, task: str | None, key: Key | None) -> Source:
    settled = bool(task or key)
    if task != "cls" and not (key and _has_classes_of(key, root, split)):
        seg_key = key if key and key.task == "seg" else None
        if voc := find_voc(root):
            return read_voc(root, voc, split, seg_key)
        if folders := find_mask_folders(root, split):
            return read_mask_folders(root, folders, settled, seg_key)
    return read_class_folders(root, split, settled)


def _has_classes_of(key: Key, root: Path, split: str | None) -> bool:
    folder = (split and find_folder(root, split)) or root
    return key.task == "cls" and set(key.classes) <= set(map(as_text, subfolders(folder)))
