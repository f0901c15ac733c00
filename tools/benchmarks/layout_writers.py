"""Writing labelled JPEG files in the layouts that people ship."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

Items = Sequence[tuple[bytes, str]]
"""Each file's content and its class."""

_SHARD, _ROW_GROUP = 1000, 100


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def as_csv(items: Items, out: Path, split: str) -> None:
    rows = [("id", "label")]
    for number, (content, label) in enumerate(items):
        _write(out / f"images/{split[0]}{number}.jpg", content)
        rows.append((f"{split[0]}{number}", label))
    with (out / f"{split}.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def as_several_labels(items: Items, out: Path, split: str) -> None:
    as_csv([(c, label + "|odd" * (n % 2)) for n, (c, label) in enumerate(items)], out, split)


def as_metadata(items: Items, out: Path, split: str) -> None:
    lines = []
    for number, (content, label) in enumerate(items):
        _write(out / f"{split}/{number}.jpg", content)
        lines.append(json.dumps(dict(file_name=f"{number}.jpg", label=label)))
    (out / split / "metadata.jsonl").write_text("\n".join(lines))


def as_parquet(items: Items, out: Path, split: str, masks: bool = False) -> None:
    classes = sorted({label for _, label in items})
    features: dict[str, Any] = dict(image=dict(_type="Image"))
    features["label"] = dict(_type="Image") if masks else dict(_type="ClassLabel", names=classes)
    metadata = dict(huggingface=json.dumps(dict(info=dict(features=features))))
    (out / "data").mkdir(parents=True, exist_ok=True)
    for start in range(0, len(items), _SHARD):
        rows = [
            dict(
                image=dict(bytes=content, path=""),
                label=dict(bytes=_mask(content, 1 + place), path="") if masks else place,
            )
            for content, label in items[start : start + _SHARD]
            for place in [classes.index(label)]
        ]
        name = f"data/{split}-{start // _SHARD:05}-of-{-(-len(items) // _SHARD):05}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), out / name, _ROW_GROUP)


def as_cityscapes(items: Items, out: Path, split: str) -> None:
    """The images stay JPEG inside, so that every layout has the same work to do."""
    for number, (content, _) in enumerate(items):
        stem = f"{split}/city/city_{number:06}_000019"
        _write(out / f"leftImg8bit/{stem}_leftImg8bit.png", content)
        _write(out / f"gtFine/{stem}_gtFine_labelIds.png", _mask(content, 24 + number % 5, 7))


def as_ade20k(items: Items, out: Path, split: str) -> None:
    for number, (content, _) in enumerate(items):
        stem = f"{split}ing/ADE_{split}_{number:08}"
        _write(out / f"images/{stem}.jpg", content)
        _write(out / f"annotations/{stem}.png", _mask(content, 2 + number % 5, 1))


def _mask(content: bytes, centre: int, around: int = 0) -> bytes:
    mask = np.full(Image.open(io.BytesIO(content)).size[::-1], around, np.uint8)
    mask[40:-40, 40:-40] = centre
    Image.fromarray(mask).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


WRITERS: dict[str, Callable[[Items, Path, str], None]] = {
    "csv": as_csv,
    "several-labels": as_several_labels,
    "metadata": as_metadata,
    "parquet": as_parquet,
    "parquet-masks": partial(as_parquet, masks=True),
    "cityscapes": as_cityscapes,
    "ade20k": as_ade20k,
}
