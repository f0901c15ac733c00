"""PASCAL VOC's folders."""

from pathlib import Path

from ubias_mm.datasets.folders import image_paths
from ubias_mm.datasets.layouts.mask_meaning import Stated
from ubias_mm.datasets.layouts.names import relative_stem
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.segmentation import segmentation_source
from ubias_mm.datasets.layouts.source import (
    NoSuchSplit,
    Sample,
    Source,
    as_path,
    class_names_in,
    read_lines,
)
from ubias_mm.datasets.mmseg_labels import metainfo
from ubias_mm.errors import UbiasError, in_a_line, listing
from ubias_mm.watermark.key import Key

_VOC_LISTS = Path("ImageSets", "Segmentation")


def read_voc(request: Request) -> Source | None:
    voc = _find_voc(request.path)
    return _read(request.path, voc, request.split, request.seg_key) if voc else None


def _find_voc(root: Path) -> Path | None:
    """The VOC folder that is `root`, or the only one inside it, as in a VOCdevkit."""
    if (root / _VOC_LISTS).is_dir():
        return root
    years = sorted(lists.parents[1] for lists in root.glob(f"VOC*/{_VOC_LISTS.as_posix()}"))
    if len(years) > 1:
        raise UbiasError(f"{root} holds several VOC folders. Give one of them:{listing(years)}")
    return years[0] if years else None


def _read(root: Path, voc: Path, split: str | None, key: Key | None) -> Source:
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
                f"{in_a_line(list(lists))}."
            )
        folder = augmented if name.endswith("aug") else voc / "SegmentationClass"
        masks = _by_stem(folder)
        for _, stem in read_lines(lists[name]):
            stem = as_path(stem)
            image = images.get(stem, str(voc / "JPEGImages" / f"{stem}.jpg"))
            samples.setdefault(stem, Sample(image, mask=masks.get(stem, f"{folder / stem}.png")))
    info = metainfo("voc")
    stated = Stated(class_names_in(voc), palette=info["palette"], usual=list(info["classes"]))
    return segmentation_source(list(samples.values()), split, root, stated, key)


def _by_stem(folder: Path) -> dict[str, str]:
    paths = image_paths(folder) if folder.is_dir() else []
    return {relative_stem(path, folder): path for path in paths}
