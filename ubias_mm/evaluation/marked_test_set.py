"""The paper's figures on test images: attack success, the loss gap, and the cost of marking."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.registry import DATASETS, METRICS
from torch.utils.data import Dataset

from ubias_mm.datasets.layouts import Sample
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.probe_dataset import ProbePipeline
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.embedding import add_residual
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import measure

VERSIONS = ("benign", "own mark", "other mark")


@DATASETS.register_module()
class MarkedTestSet(Dataset):
    """Test images in each of `VERSIONS`, for `WatermarkEffect`. It shows the assignment.

    Args:
        key: A classification key.
        dataset: An mmpretrain test set with the key's classes, or its config.
        images: How many of its images to use, evenly spaced.
    """

    def __init__(self, key: str | Path | Key, dataset: Any, images: int = 1000) -> None:
        self.key = Key.load(key)
        self.dataset = DATASETS.build(dataset) if isinstance(dataset, Mapping) else dataset
        self.metainfo, self.groups = (
            self.dataset.metainfo,
            self.key.class_marks.assignment.class_groups,
        )
        labels = self.dataset.get_gt_labels() if self.key.task == "cls" else None
        if labels is None or labels.max() >= len(self.groups):
            raise UbiasError(
                f"{self.key.path}: attack success and the loss gap need a classification key, "
                "and a test set with its classes. Leave `test_images` out."
            )
        usable = np.flatnonzero(self.groups[labels] != NONE)
        self.rows = usable[np.linspace(0, len(usable) - 1, min(images, len(usable))).astype(int)]
        self.pipeline = ProbePipeline(self.dataset.pipeline.transforms)

    def __len__(self) -> int:
        return len(self.rows) * len(VERSIONS)

    def __getitem__(self, index: int) -> Any:
        key, (number, version) = self.key, divmod(index, len(VERSIONS))
        record = self.dataset.get_data_info(int(self.rows[number]))
        image = Sample(record.get("img_path", ""), array=record.get("img")).read().pixels
        facts: dict[str, Any] = dict(version=VERSIONS[version], target=int(record["gt_label"]))
        other, choice, *variation = draws.uniform(key.secret, f"test image {number}", 4)
        if facts["version"] == "other mark":
            others = np.flatnonzero(~np.isin(self.groups, (NONE, self.groups[record["gt_label"]])))
            facts["target"] = int(others[int(other * len(others))])
        if version:
            start = time.perf_counter()
            residual = key.class_marks.embedder.residual(
                image, key.class_marks.marks_for(facts["target"], choice), variation
            )
            add_residual(image, residual, 1)
            facts["seconds"] = time.perf_counter() - start
            strength, marked = key.budget.mark(image, residual)
            facts["quality"], image = measure(image, marked) if strength else None, marked
        return self.pipeline.prepare(image, f"test-{index}", key, facts)


@METRICS.register_module()
class WatermarkEffect(BaseMetric):
    """What marks do to a `MarkedTestSet`, and to a classifier's answers on it.

    - `ASR`: the attack success rate. How often another class's mark wins, in percent.
    - `loss_gap`: the cross-entropy on benign images, less that with their own class's mark.
    - `SSIM`, `PSNR` and `ms_per_image`: of marking these images, one at a time.
    """

    default_prefix = "watermark"

    def __init__(self, key: str | Path | Key, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.groups = Key.load(key).class_marks.assignment.class_groups

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if sample.get("version") not in VERSIONS:
                raise UbiasError("WatermarkEffect needs a MarkedTestSet. Give the dataloader one.")
            scores, target = sample["pred_score"][: len(self.groups)], sample["target"]
            self.results.append(
                {name: sample.get(name) for name in ("version", "seconds", "quality")}
                | dict(
                    loss=-math.log(max(float(scores[target]), 1e-30)),
                    hit=bool(self.groups[int(scores.argmax())] == self.groups[target]),
                )
            )

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        def mean(name: str, version: str) -> Any:
            values = [r[name] for r in results if r["version"] == version and r[name] is not None]
            return np.mean(values, axis=0).tolist() if values else (math.nan, math.nan)

        ssim, psnr = mean("quality", "own mark")
        return dict(
            ASR=100 * mean("hit", "other mark"),
            loss_gap=mean("loss", "benign") - mean("loss", "own mark"),
            SSIM=ssim,
            PSNR=psnr,
            ms_per_image=1000 * mean("seconds", "own mark"),
        )
