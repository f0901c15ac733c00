"""The dataset behind a dataloader of an mmpretrain or mmseg config."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

from ubias_mm.datasets.layouts.mask_meaning import Stated
from ubias_mm.datasets.layouts.request import Request
from ubias_mm.datasets.layouts.segmentation import segmentation_source
from ubias_mm.datasets.layouts.source import NoSuchSplit, Sample, Source, as_path, labelled_source
from ubias_mm.datasets.masks import loader_table
from ubias_mm.datasets.pipelines import leaf_configs, load_config
from ubias_mm.errors import UbiasError


def read_config(request: Request) -> Source:
    """The split names a dataloader: train, val or test."""
    path, split, key = request.path, request.split or "train", request.seg_key
    cfg = load_config(path)
    datasets = _build(cfg, split)
    records = [data.get_data_info(index) for data in datasets for index in range(len(data))]
    if not records:
        raise UbiasError(f"{path}: {split}_dataloader has no images. Check its data_root.")
    names = datasets[0].metainfo.get("classes")
    if any(data.metainfo.get("classes") != names for data in datasets):
        raise UbiasError(f"{path}: the parts of its dataset have different classes. Align them.")
    first = records[0]
    if "seg_map_path" in first:
        samples = _unique(
            [Sample(_path(r["img_path"]), mask=_path(r["seg_map_path"])) for r in records]
        )
        loader = loader_table(first["reduce_zero_label"], first["label_map"])
        # A built dataset's metainfo will not do: mmseg makes up a palette where there is none.
        own = next(leaf_configs(cfg[f"{split}_dataloader"]["dataset"])).get("metainfo") or {}
        palette = datasets[0].METAINFO.get("palette")
        stated = Stated(names and list(names), loader, palette, own.get("palette"))
        return segmentation_source(samples, split, _root(datasets, samples), stated, key)
    if names and all("img_path" in r and np.ndim(r.get("gt_label")) == 1 for r in records):
        labels = {
            _path(r["img_path"]): tuple(sorted(set(map(int, r["gt_label"])))) for r in records
        }
        root = _root(datasets, list(map(Sample, labels)))
        return labelled_source(list(map(str, names)), labels, True, split, root)
    if any(np.ndim(record.get("gt_label", [])) for record in records):
        raise UbiasError(f"{path}: every image needs one class label or a mask. Check the dataset.")
    count = max(int(record["gt_label"]) for record in records) + 1
    classes = [str(name) for name in names or range(count)]
    if "img" not in first:
        samples = _unique([Sample(_path(r["img_path"]), int(r["gt_label"])) for r in records])
        return Source("cls", classes, samples, split, _root(datasets, samples))
    # mmpretrain's in-memory sets have two splits, and serve the second for val and test alike.
    other = "train" if split != "train" else "test" if cfg.get("test_dataloader") else "val"
    rest = _build(cfg, other) if cfg.get(f"{other}_dataloader") else []
    samples, others = _in_memory(datasets, split, classes), _in_memory(rest, other, classes)
    return Source("cls", classes, samples, split, None, others)


def _build(cfg: Config, split: str) -> list[Any]:
    if not cfg.get(f"{split}_dataloader"):
        raise NoSuchSplit(
            f"{cfg.filename}: there is no {split}_dataloader. Give --split train, val or test."
        )
    parts = leaf_configs(cfg[f"{split}_dataloader"]["dataset"])
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmpretrain")):
        try:
            return [DATASETS.build({**part, "pipeline": []}) for part in parts]
        except Exception as error:
            raise UbiasError(
                f"{cfg.filename}: the dataset of {split}_dataloader cannot be built ({error}). "
                "Check its paths; relative ones start from the current folder."
            ) from error


def _path(path: str) -> str:
    return os.path.abspath(path)


def _unique(samples: list[Sample]) -> list[Sample]:
    return list({sample.path: sample for sample in samples}.values())


def _root(datasets: list[Any], samples: list[Sample]) -> Path:
    folders = {os.path.dirname(path) for s in samples for path in (s.path, s.mask) if path}
    folders |= {_path(data.data_root) for data in datasets if data.data_root}
    return Path(os.path.commonpath(list(folders)))


def _in_memory(datasets: list[Any], split: str, classes: list[str]) -> list[Sample]:
    """Class folders must sort in label order, so they are numbered unless they already do."""
    folders = [as_path(name.replace("/", "-").replace("\\", "-").lstrip(".")) for name in classes]
    if folders != sorted(set(folders)) or "" in folders:
        digits = len(str(len(folders) - 1))
        folders = [f"{label:0{digits}}-{name}" for label, name in enumerate(folders)]
    records = (data.get_data_info(index) for data in datasets for index in range(len(data)))
    return [
        Sample(
            os.path.join(split, folders[record["gt_label"]], f"{number:06}.png"),
            int(record["gt_label"]),
            array=np.asarray(record["img"]),
        )
        for number, record in enumerate(records)
    ]
