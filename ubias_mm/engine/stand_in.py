"""Small suspects that the demo and rehearsals train themselves, from images in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from torch.utils.data import Dataset

from ubias_mm.compat import PortableRunner, amp_wrapper_type, scratch_work_dir, trains_on_cpu
from ubias_mm.datasets.fit_dataset import Labelled, shrink
from ubias_mm.datasets.images import scaled_shape
from ubias_mm.datasets.pipelines import load_config, packaged_config
from ubias_mm.engine.training_hooks import hide_log
from ubias_mm.evaluation.probe_dataset import ProbePipeline
from ubias_mm.evaluation.suspects.mm_model import MMSuspect
from ubias_mm.models.observers import has_bfloat16

METRIC_NAMES = dict(cls="accuracy", seg="mIoU")
_METRIC_KEYS = dict(cls="accuracy/top1", seg="mIoU")
_TIMED_STEPS = 20


class _MemoryDataset(Dataset):
    def __init__(self, items: Sequence[Labelled], pipeline: list[Any], classes: list[str]) -> None:
        self.items, self.pipeline, self.metainfo = items, Compose(pipeline), dict(classes=classes)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        image, labels = self.items[index]
        results = dict(img=image.copy(), ori_shape=image.shape[:2], img_shape=image.shape[:2])
        if isinstance(labels, np.ndarray):
            return self.pipeline(dict(results, gt_seg_map=labels.copy(), seg_fields=["gt_seg_map"]))
        return self.pipeline(dict(results, gt_label=labels))


@dataclass(frozen=True)
class Trained:
    """A stand-in, and its accuracy or mIoU in percent on held-out images."""

    suspect: MMSuspect
    score: float


class StandIn:
    """One of configs/stand_ins/, fitted to a dataset's classes and image size.

    Args:
        kind: "scratch", "photos_scratch" or "photos_finetuned".
        short_side: That of the dataset's typical image.
        weights: A local copy of the pretrained backbone's weights.
    """

    def __init__(
        self,
        task: str,
        kind: str,
        classes: list[str],
        short_side: int,
        weights: str | Path | None = None,
    ) -> None:
        self.task, self.classes = task, classes
        self.name = "Fine-tuned" if kind.endswith("finetuned") else "From scratch"
        self.cfg = load_config(packaged_config(f"stand_ins/{task}_{kind}.py"))
        self.side = min(short_side, self.cfg.short_side)
        self.cfg.model["head" if task == "cls" else "decode_head"].num_classes = len(classes)
        if weights and "name" in self.cfg.model.backbone:
            self.cfg.model.backbone.weights = str(weights)
        if trains_on_cpu() and has_bfloat16(torch.device("cpu")):
            self.cfg.optim_wrapper.type = amp_wrapper_type()

    @property
    def batch_size(self) -> int:
        return self.cfg.train_dataloader.batch_size

    def prepare(self, image: np.ndarray, labels: int | np.ndarray) -> Labelled:
        return shrink(image, labels, scaled_shape(image.shape, self.side))

    def seconds_a_step(self, train: Sequence[Labelled]) -> float:
        with DefaultScope.overwrite_default_scope(self.cfg.default_scope):
            runner = self._run(train, train[:1], _TIMED_STEPS, "Timing the stand-in", 0)
        return float(np.median(runner.message_hub.get_scalar("train/time").data[0]))

    def train(
        self,
        train: Sequence[Labelled],
        held_out: Sequence[Labelled],
        steps: int,
        description: str,
        seed: int,
    ) -> Trained:
        with DefaultScope.overwrite_default_scope(self.cfg.default_scope):
            runner = self._run(train, held_out, steps, description, seed)
            score = runner.message_hub.get_scalar(f"val/{_METRIC_KEYS[self.task]}").current()
            identity = {"model": f"a stand-in suspect ({description.lower()})"}
            suspect = MMSuspect(
                runner.model, ProbePipeline(self._pipelines()[1]), self.classes, identity
            )
        return Trained(suspect, float(score))

    def _run(
        self,
        train: Sequence[Labelled],
        held_out: Sequence[Labelled],
        steps: int,
        description: str,
        seed: int,
    ) -> PortableRunner:
        cfg = Config(self.cfg.to_dict())
        cfg.train_cfg.update(max_iters=steps, val_interval=steps)
        cfg.randomness.seed = seed
        hide_log(cfg, description)
        with scratch_work_dir() as cfg.work_dir:
            runner = PortableRunner.from_cfg(cfg)
            for_training, for_testing = self._pipelines()
            runner.use_dataset("train", _MemoryDataset(train, for_training, self.classes))
            runner.use_dataset("val", _MemoryDataset(held_out, for_testing, self.classes))
            runner.train()
        return runner

    def _pipelines(self) -> tuple[list[Any], list[Any]]:
        flip = dict(type="RandomFlip", prob=0.5)
        if self.task == "cls":
            crop = dict(type="RandomCrop", crop_size=self.side, padding=self.side // 8)
            fit = dict(type="ResizeEdge", scale=self.side, interpolation="area")
            centre, pack = dict(type="CenterCrop", crop_size=self.side), dict(type="PackInputs")
            return [crop, flip, pack], [fit, centre, pack]
        side = min(self.side, self.cfg.crop)
        crop = dict(type="RandomCrop", crop_size=side, cat_max_ratio=0.75)
        fit = dict(type="Resize", scale=(4 * self.side, self.side), keep_ratio=True)
        return [crop, flip, dict(type="PackSegInputs")], [fit, dict(type="PackSegInputs")]
