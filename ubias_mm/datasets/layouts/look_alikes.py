"""Refusing the layouts whose folders would pass for classes, and are not."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ubias_mm.datasets.layouts import names
from ubias_mm.datasets.layouts.contradictions import contradicting_table
from ubias_mm.errors import UbiasError, in_a_line

LIST_THEM = "list the images in a file of `path label` lines and give that as DATA"
_THEY_ARE_CLASSES = "If these folders are the classes after all, give `--task cls`."
_SHARD = re.compile(r"(shard|part|chunk|batch|fold|folder|split|images|imgs|data|train)s?\d+")
_NUMBERED = re.compile(r"[a-z]*\d+|[0-9a-f]{2}")
_CITYSCAPES = re.compile(r"_(leftImg8bit|gt(Fine|Coarse)_\w+)\.\w+$")


def refuse_look_alikes(
    root: Path, folder: Path, images: Mapping[Path, Sequence[str]], splits_settled: bool
) -> None:
    """Raise unless the subfolders of `folder`, which hold these image files, can be classes.

    Args:
        splits_settled: The user has said that these folders are not splits.
    """
    filled = [path for path, files in images.items() if files]
    listed = in_a_line([path.name for path in filled])
    if any(_CITYSCAPES.search(images[path][0]) for path in filled) or (
        "leftimg8bit" in (names.plain(path.name) for path in filled)
    ):
        raise UbiasError(
            f"{root}: this is Cityscapes' layout, whose folders are not classes. Give the folder "
            "that holds leftImg8bit and gtFine as DATA, or an mmseg config."
        )
    for path, files in images.items():
        if not files and names.plain(path.name) in names.MASK_FOLDERS and any(path.iterdir()):
            raise UbiasError(
                f"{path}: it holds labels that are not masks, as in COCO's, YOLO's or VOC's "
                "detection format, and those cannot be read. Draw them as PNG masks in a masks "
                f"folder beside an images folder, or {LIST_THEM}. {_THEY_ARE_CLASSES}"
            )
    if not splits_settled and (splits := _splits_among(filled)):
        raise UbiasError(
            f"{folder}: {in_a_line(splits)} look like splits, not classes. If each holds a folder "
            f"per class, name one with --split. Otherwise {LIST_THEM}. If they are the classes "
            "after all, give `--split all`."
        )
    plain = [names.plain(path.name) for path in filled]
    numbered = len(filled) > 1 and all(map(_NUMBERED.fullmatch, plain))
    if table := contradicting_table(list(dict.fromkeys([folder, root])), images, numbered):
        raise UbiasError(
            f"{table}: the labels seem to be in this table, and not in the folders {listed}. Give "
            f"it as DATA if it is a CSV or JSON Lines file, or {LIST_THEM}. {_THEY_ARE_CLASSES}"
        )
    if len(filled) > 1 and all(map(_SHARD.fullmatch, plain)):
        raise UbiasError(
            f"{folder}: {listed} look like shards, not classes. Sort the images into a folder per "
            f"class, or {LIST_THEM}. {_THEY_ARE_CLASSES}"
        )
    containers = [path for path in filled if names.plain(path.name) in names.CONTAINERS]
    if containers and len(filled) <= 8:
        raise UbiasError(
            f"{containers[0]}: this looks like the folder of all the images, not a class. If it "
            "holds a folder per class, give it as DATA. If the images have masks, put those in a "
            f"masks folder beside it. Otherwise {LIST_THEM}. {_THEY_ARE_CLASSES}"
        )


def _splits_among(folders: Sequence[Path]) -> list[str]:
    """Names that differ only in a split's word, unlike `bullet_train` and `test_tube`."""
    rests = {}
    for folder in folders:
        plain = names.plain(folder.name)
        rest = re.sub("|".join(sorted(names.SPLIT_WORDS, key=len, reverse=True)), "*", plain)
        if rest != plain:
            rests[folder.name] = re.sub(r"\d+", "", rest) if rest[-1].isdigit() else rest
    alike = Counter(rests.values())
    splits = [name for name, rest in rests.items() if alike[rest] > 1]
    return splits if len(splits) * 4 >= len(folders) else []
