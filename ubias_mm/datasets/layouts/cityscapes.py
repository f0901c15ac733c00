"""Cityscapes as it is downloaded: leftImg8bit beside gtFine, each by split and city."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ubias_mm.datasets.folders import image_paths
from ubias_mm.datasets.layouts.mask_meaning import Stated
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.segmentation import segmentation_source
from ubias_mm.datasets.layouts.source import Sample, Source, find_folder, split_folder, subfolders
from ubias_mm.datasets.masks import label_table
from ubias_mm.datasets.mmseg_labels import metainfo
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.assignment import IGNORE

# The id of each class that its benchmark scores, from cityscapesScripts' labels.py.
_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
_IMAGE_TAG = "_leftImg8bit"


def read_cityscapes(request: Request) -> Source | None:
    root = request.path
    if not root.is_dir() or not (images := _part(root, "leftImg8bit")):
        return None
    folder, split = split_folder(images, request.split)
    kinds = (part for kind in ("gtFine", "gtCoarse") if (part := _part(root, kind)))
    if not (masks := next((part for part in kinds if find_folder(part, split)), None)):
        raise UbiasError(
            f"{root}: this is Cityscapes without the labels of {split!r}. Unpack gtFine or "
            "gtCoarse beside leftImg8bit."
        )
    paths = image_paths(folder)
    stems = [
        f"{masks / Path(path).relative_to(images).with_suffix('')}".removesuffix(_IMAGE_TAG)
        + f"_{masks.name}_"
        for path in paths
    ]
    classes = list(metainfo("cityscapes")["classes"])
    # mmseg's converter adds masks of train ids, and people then delete the others.
    has_ids = not stems or Path(stems[0] + "labelIds.png").exists()
    suffix = "labelIds.png" if has_ids else "labelTrainIds.png"
    samples = [Sample(path, mask=stem + suffix) for path, stem in zip(paths, stems, strict=True)]
    id_map = np.full(IGNORE + 1, IGNORE, np.uint8)
    id_map[list(_IDS)] = range(len(_IDS))
    stated = Stated(classes, id_map if has_ids else None)
    source = segmentation_source(samples, split, root, stated, None)
    if not has_ids:
        return source
    # The key speaks of train ids, which are what mmseg's pipelines load.
    reading = "Cityscapes' label ids, as its 19 train ids"
    return replace(source, id_map=id_map, label_table=label_table(len(classes)), reading=reading)


def _part(root: Path, name: str) -> Path | None:
    """Each archive may have been unpacked into a folder of its own name."""
    places = [root, *(p for n, p in subfolders(root).items() if n.startswith(f"{name}_"))]
    return next((found for place in places if (found := find_folder(place, name))), None)
