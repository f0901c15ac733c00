"""Watermark metrics beside a run's usual ones."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import DefaultSampler, pseudo_collate
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import autocast
from torch.utils.data import DataLoader

from ubias_mm.datasets import ledger
from ubias_mm.datasets.coverage import rows_of
from ubias_mm.datasets.layouts import Sample
from ubias_mm.datasets.pipelines import check_pipeline_is_used, leaf_datasets
from ubias_mm.datasets.transforms import BaseEmbed
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.marked_test_set import MarkedTestSet, WatermarkEffect
from ubias_mm.evaluation.metrics import WatermarkAccuracy, WatermarkPixelAccuracy
from ubias_mm.evaluation.probe_dataset import ProbeDataset
from ubias_mm.parallel import parallel_map
from ubias_mm.watermark.key import Key


@HOOKS.register_module()
class WatermarkVerificationHook(Hook):
    """Puts the key's probes to the model after each validation and test.

    Adds `watermark/evidence`, and `watermark/mAcc` or `watermark/mPixelAcc`, to the metrics,
    and the twins' own figures. See `BaseWatermarkMetric`.

    Args:
        test_images: Also mark this many of a classifier's test images, for `WatermarkEffect`.
        licensee: Whose copy the model trains on. By default, that of the training transform.
    """

    priority = "HIGHEST"  # RuntimeInfoHook copies the metrics for the logs at VERY_HIGH.

    def __init__(
        self, key: str | Path | Key, test_images: int = 0, licensee: str | None = None
    ) -> None:
        self.key, self.test_images = ledger.licensed(Key.load(key), licensee), test_images

    def before_train(self, runner: Any) -> None:
        check_pipeline_is_used(runner.cfg)
        datasets = list(leaf_datasets(runner.train_dataloader.dataset))
        transforms = [_embedding_step(dataset) for dataset in datasets]
        parts = [(d, step) for d, step in zip(datasets, transforms, strict=True) if step]
        if not parts:
            runner.logger.info(
                "No transform marks the training images: they are used as they are on disk."
            )
            return
        if len(parts) < len(datasets):
            raise UbiasError(
                f"Only {len(parts)} of the {len(datasets)} training datasets have the "
                f"{type(parts[0][1]).__name__} transform. Insert it into each one's pipeline."
            )
        self.key = self.key.for_copy(self.key.licensee or parts[0][1].key.licensee)
        marked, total = _count_marked(parts), sum(map(len, datasets))
        if not marked:
            raise UbiasError(
                f"{parts[0][1].key.path} marks none of the {total:,} training images. Use the "
                "dataset and the split that the key was fitted on."
            )
        runner.logger.info(f"The key marks {marked:,} of the {total:,} training images.")

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if metrics is not None:
            metrics.update(self._evaluate(runner.val_loop, runner.model.val_step))

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if metrics is not None:
            metrics.update(self._evaluate(runner.test_loop, runner.model.test_step))

    def _evaluate(self, loop: Any, step: Any) -> dict[str, float]:
        usual = next(leaf_datasets(loop.dataloader.dataset))
        probes = ProbeDataset(self.key, usual.pipeline.transforms, usual.metainfo.get("classes"))
        metric = WatermarkAccuracy if self.key.task == "cls" else WatermarkPixelAccuracy
        metrics = _measure(probes, metric(self.key), loop, step)
        if self.test_images:
            marked = MarkedTestSet(self.key, usual, self.test_images)
            metrics |= _measure(marked, WatermarkEffect(self.key), loop, step)
        return metrics


@torch.no_grad()
def _measure(dataset: Any, metric: BaseMetric, loop: Any, step: Any) -> dict[str, float]:
    evaluator = Evaluator(metric)
    evaluator.dataset_meta = dataset.metainfo
    loader = DataLoader(
        dataset,
        loop.dataloader.batch_size or 1,
        sampler=DefaultSampler(dataset, shuffle=False, seed=0),
        collate_fn=pseudo_collate,
        generator=torch.Generator(),  # Leaves the training's random stream alone.
    )
    for batch in loader:
        with autocast(enabled=getattr(loop, "fp16", False)):
            outputs = step(batch)
        evaluator.process(outputs, batch)
    return evaluator.evaluate(len(dataset))


def _embedding_step(dataset: Any) -> Any:
    steps = getattr(getattr(dataset, "pipeline", None), "transforms", ())
    return next((step for step in steps if isinstance(step, BaseEmbed)), None)


def _count_marked(parts: list[tuple[Any, BaseEmbed]]) -> int:
    """For a whole split the key knows; the transform checks each image as it comes."""
    first = parts[0][1].key
    if sum(len(dataset) for dataset, _ in parts) == len(first.index):
        return first.num_changed
    total = 0
    for dataset, step in parts:

        def is_marked(number: int, dataset: Any = dataset, key: Key = step.key) -> bool:
            record = dataset.get_data_info(number)
            sample = Sample(record.get("img_path", ""), array=record.get("img"))
            return bool(np.any(key.changed[rows_of(key, sample)]))

        total += sum(parallel_map(is_marked, range(len(dataset)), "Counting marked images"))
    return total
