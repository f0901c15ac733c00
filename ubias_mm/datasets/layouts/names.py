"""What the names of folders and files say about their part in a dataset."""

import os
import re
from functools import lru_cache

TRAINING_SPLITS = ("train", "training")
EVALUATION_SPLITS = ("val", "valid", "validation", "test", "testing")
SPLIT_WORDS = frozenset((*TRAINING_SPLITS, *EVALUATION_SPLITS, "trainval", "dev", "eval"))

# Folder names, without case or separators. Where several are present, the first wins.
CONTAINERS = ("imgdir", "images", "image", "imgs", "img", "jpegimages")
IMAGE_FOLDERS = (*CONTAINERS, "rgb", "frames", "input", "inputs", "photos")
MASK_FOLDERS = (
    *("anndir", "annotations", "masks", "annotation", "mask", "labels", "label", "gt", "gts"),
    *("groundtruth", "groundtruths", "ann", "anns", "anno", "annos", "annot", "seg", "segs"),
    *("segmentation", "segmentations", "segmentationclass", "segmaps", "semantic", "trimaps"),
    *("target", "targets"),
)

LABEL_WORDS = frozenset(
    ("label", "labels", "class", "classes", "category", "target", "species", "breed", "tags")
) | {"diagnosis", "dx"}
DEPTH_WORDS = frozenset(("depth", "depths", "depthmap", "disparity", "disp", "normals", "flow"))
ANNOTATION_WORDS = DEPTH_WORDS.union(
    MASK_FOLDERS,
    ("ground", "truth", "trimap", "matte", "alpha", "instance", "instances", "segmap", "segmask"),
)
_ROLE_WORDS = ANNOTATION_WORDS.union(IMAGE_FOLDERS, ("color", "colour", "sat", "map", "maps"))
_WORD = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_TAG = re.compile(r"(.+)[-_. ](\w*?[^\W\d_]+)")


def words(name: str) -> list[str]:
    """`TrainSet_2017` gives train, set and 2017."""
    return [word.casefold() for word in _WORD.findall(name)]


def plain(name: str) -> str:
    return "".join(words(name))


def split_in(path: str) -> str | None:
    """The last split's word in a path, such as `train` in `data/train-00001.parquet`."""
    return next((word for word in reversed(words(path)) if word in SPLIT_WORDS), None)


@lru_cache(maxsize=2**16)  # Each file is asked about several times.
def subject(stem: str) -> tuple[str, ...]:
    """What an image and its annotation share: `img_01` and `01_Mask` have one subject."""
    return tuple(word for word in words(stem) if word not in _ROLE_WORDS)


def untagged(stem: str) -> str | None:
    """The stem without a last part such as `_L` or `_1stHO`, if it has one."""
    match = _TAG.fullmatch(stem)
    return match[1] if match else None


def relative_stem(path: str, folder: str | os.PathLike[str]) -> str:
    """`path` lies under `folder`."""
    return os.path.splitext(path[len(os.fspath(folder)) :].lstrip(os.sep))[0]
