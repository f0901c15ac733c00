"""Naming the formats that cannot be marked, once no layout has read DATA."""

import os
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ubias_mm.datasets.folders import walk
from ubias_mm.errors import UbiasError

SUPPORTED = (
    "Supported are classes (a folder for each, a CSV or JSON Lines table, parquet shards or a list "
    "of `path label` lines), masks (VOC, Cityscapes, ADE20K, an images folder beside a masks "
    "folder, or parquet shards), and mm configs."
)
_YOLO_LINE = re.compile(rb"\s*\d+( +\d*\.\d+(e-\d+)?| +[01]){4,}\s")
_MOST_FOLDERS, _MOST_FILES = 200, 20
_DRAW_THEM = "If it has outlines, draw them as PNG masks."


def refuse_known_formats(path: Path) -> None:
    folders = islice(walk(path), _MOST_FOLDERS) if path.is_dir() else [(path.parent, [path.name])]
    for folder, names in folders:
        seen = Counter[str]()
        for name in names:
            seen[suffix := os.path.splitext(name)[1].lower()] += 1
            if seen[suffix] <= _MOST_FILES and (kind := _kind_of(Path(folder, name), suffix)):
                raise UbiasError(f"{Path(folder, name)}: this is {kind} {SUPPORTED}")


def _kind_of(file: Path, suffix: str) -> str | None:
    if file.name.startswith("ADE_") and file.name.endswith("_seg.png"):
        return (
            "ADE20K's full release, whose thousands of classes no mask can hold. Use its 150-class "
            "release, ADEChallengeData2016."
        )
    if suffix == ".tar" and re.search(r"\d{3}\.tar$", file.name):
        return (
            "a WebDataset shard, which is not supported. Unpack it, mark that, and pack it again."
        )
    if suffix not in (".json", ".txt", ".xml", ".yaml", ".yml"):
        return None
    start = end = b""
    with suppress(OSError), open(file, "rb") as stream:
        start = stream.read(2**16)
        stream.seek(max(0, os.fstat(stream.fileno()).st_size - 2**16))
        end = stream.read(2**16)
    if suffix == ".json" and re.search(rb'"(bbox|iscrowd|supercategory)"\s*:', start + end):
        return f"COCO's format for object detection, which is not supported. {_DRAW_THEM}"
    is_yolo_config = suffix.startswith(".y") and b"names:" in start and b"train:" in start
    if is_yolo_config or (suffix == ".txt" and _YOLO_LINE.match(start + b"\n")):
        return f"YOLO's format for object detection, which is not supported. {_DRAW_THEM}"
    if suffix == ".xml" and b"<bndbox>" in start:
        return "VOC's format for object detection, which is not supported."
    return None
