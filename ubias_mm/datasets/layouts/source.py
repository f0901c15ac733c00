"""What every layout is read into."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ubias_mm.datasets.images import ImageFile, encode_png, read_bytes
from ubias_mm.datasets.layouts.names import EVALUATION_SPLITS, TRAINING_SPLITS
from ubias_mm.datasets.masks import INVALID, Palette, read_mask
from ubias_mm.errors import UbiasError, in_a_line
from ubias_mm.watermark.assignment import IGNORE, NONE
from ubias_mm.watermark.columns import Columns


class NoSuchSplit(UbiasError):
    pass


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One image. If it is held in memory, `path` is the relative one that `mark` gives it.

    With several `labels` to an image, `label` is the rarest of them, or NONE.
    """

    path: str
    label: int = NONE
    mask: str | None = None
    array: np.ndarray | None = None
    labels: tuple[int, ...] = ()

    def content(self) -> bytes:
        return read_bytes(self.path) if self.array is None else encode_png(self.array)

    def read(self, decoded_before: bool = False) -> ImageFile:
        """See `ImageFile.decode`."""
        return ImageFile.decode(self.content(), self.path, decoded_before)


@dataclass
class Source:
    """One split of a dataset.

    Attributes:
        root: The folder that `mark` copies, or None for a dataset held in memory.
        other_samples: The other splits of a dataset held in memory.
        label_table: For segmentation, (256,) the class of each value in a mask file.
        palette: The colours of RGB masks.
        annotations: Masks and depth maps that lie among the images. They are never marked.
        reading: How the masks' values were understood, where they are not plain class indices.
        id_map: (256,) what each value of a mask file stands for, before `label_table`.
        columns: Those that were read, of a table or of parquet shards.
        shards: The parquet files that hold the samples.
    """

    task: str
    classes: list[str]
    samples: list[Sample]
    split: str
    root: Path | None
    other_samples: list[Sample] = field(default_factory=list)
    label_table: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    palette: Palette | None = None
    annotations: list[str] = field(default_factory=list)
    reading: str = ""
    id_map: np.ndarray | None = None
    multilabel: bool = False
    columns: Columns | None = None
    shards: list[str] = field(default_factory=list)

    def describe(self) -> str:
        """What was understood, for the owner to check before the long work."""
        task = "classification" if self.task == "cls" else "segmentation"
        task = "multi-label " * self.multilabel + task
        lines = [f"Read as {task}: {len(self.samples):,} images in the split {self.split!r}"]
        classes = self.classes
        if columns := self.columns:
            labels = in_a_line([repr(name) for name in columns.labels or [str(columns.mask)]])
            lines.append(f"From {columns.file}: images in {columns.image!r}, labels in {labels}")
        if self.task == "cls":
            counts = Counter(label for s in self.samples for label in s.labels or [s.label])
            classes = [f"{name} ({counts[label]:,})" for label, name in enumerate(classes)]
        lines.append(f"{len(classes):,} classes: {in_a_line(classes, 25)}")
        if self.task == "seg":
            ignored = np.flatnonzero(self.label_table == IGNORE).tolist()
            lines.append(f"Masks: {self.reading or 'class indices'}, as in {self.samples[0].mask}")
            lines.append(f"Ignored mask values: {in_a_line(ignored) or 'none'}")
        if self.annotations:
            lines.append(f"{len(self.annotations):,} masks or depth maps are copied unmarked")
        return "\n  ".join(lines)

    def labels(self, sample: Sample) -> int | np.ndarray:
        """The sample's class, or its (H, W) uint8 mask of classes and IGNORE."""
        if sample.mask is None:
            return sample.label
        labels = self.label_table[self.mask_values(sample)]
        if (labels == INVALID).any():
            raise UbiasError(f"{sample.mask}: it has labels that the key's classes lack")
        return labels

    def mask_values(self, sample: Sample) -> np.ndarray:
        values = read_mask(str(sample.mask), self.palette)
        return values if self.id_map is None else self.id_map[values]


def labelled_source(
    classes: list[str],
    labels: Mapping[str, tuple[int, ...]],
    multilabel: bool,
    split: str,
    root: Path,
) -> Source:
    """For classification, from the classes of the image at each path."""
    counts = Counter(label for own in labels.values() for label in own)
    samples = [
        Sample(path, min(own, key=counts.__getitem__, default=NONE), labels=own * multilabel)
        for path, own in labels.items()
    ]
    return Source("cls", classes, samples, split, root, multilabel=multilabel)


def as_path(text: str) -> str:
    """A name from a UTF-8 file, as Python spells it on disk under the current locale."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))


def as_text(name: str) -> str:
    """The reverse of `as_path`."""
    return os.fsencode(name).decode("utf-8", "surrogateescape")


def subfolders(folder: Path) -> dict[str, Path]:
    """The visible subfolders by name, sorted as mmpretrain and torchvision sort classes."""
    names = sorted(entry.name for entry in os.scandir(folder) if entry.is_dir())
    return {name: folder / name for name in names if not name.startswith((".", "__MACOSX"))}


def find_folder(parent: Path, *names: str) -> Path | None:
    """The first of these subfolders that exists, in any letter case."""
    found = {name.casefold(): path for name, path in subfolders(parent).items()}
    return next((found[name.casefold()] for name in names if name.casefold() in found), None)


def split_folder(parent: Path, split: str | None) -> tuple[Path, str]:
    """The folder and the name of the split. A dataset without splits is one, named "all"."""
    if found := find_folder(parent, *([split] if split else TRAINING_SPLITS)):
        return found, found.name
    if split == "all" or not (split or find_folder(parent, *EVALUATION_SPLITS)):
        return parent, "all"
    raise NoSuchSplit(
        f"{parent}: there is no {split or 'train'!r} folder among "
        f"{in_a_line(list(subfolders(parent)))}. Name the split with --split, or use `--split all` "
        "if these folders are the classes."
    )


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UbiasError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UbiasError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def class_names_in(*folders: Path) -> list[str] | None:
    """The names in a classes.txt or class_names.txt, one a line."""
    for folder in folders:
        for path in (folder / "classes.txt", folder / "class_names.txt"):
            if path.is_file():
                return [line for _, line in read_lines(path)]
    return None
