"""Recognising a dataset's layout and listing one split of it."""

import os
from pathlib import Path

from ubias_mm.datasets.layouts import classification, mm_config, segmentation
from ubias_mm.datasets.layouts.source import Sample, Source
from ubias_mm.errors import UbiasError

__all__ = ["Sample", "Source", "read_source"]


def read_source(data: str | Path, split: str | None = None) -> Source:
    """List a split of DATA, by default the training one. The task follows from the layout."""
    path = Path(os.path.abspath(os.path.expanduser(data)))
    if not path.exists():
        raise UbiasError(f"{data}: no such dataset. Check the path.")
    if path.is_file() and path.suffix == ".py":
        source = mm_config.read_config(path, split)
    elif path.is_file():
        source = classification.read_annotation_file(path)
    elif voc := segmentation.find_voc(path):
        source = segmentation.read_voc(path, voc, split)
    elif folders := segmentation.find_image_and_mask_folders(path):
        source = segmentation.read_image_and_mask_folders(path, *folders, split)
    else:
        source = classification.read_class_folders(path, split)
    if not source.samples:
        raise UbiasError(
            f"{data}: no labelled images found. Give a folder per class, an mmpretrain annotation "
            "file, a VOC folder, a folder with img_dir and ann_dir, or an mm config."
        )
    return source
