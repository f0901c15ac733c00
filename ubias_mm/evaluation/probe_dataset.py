"""Probes as an mm dataset, prepared by a model's own test pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.dataset import Compose
from mmengine.registry import DATASETS
from torch.utils.data import Dataset

from ubias_mm.datasets.images import swap_red_and_blue
from ubias_mm.datasets.pipelines import EMBED_TRANSFORMS
from ubias_mm.evaluation.answers import Answer, Scores
from ubias_mm.evaluation.pixel_scores import PixelScores, sampled
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.probe import Probe

_NEEDS_THE_DATASET = ("LoadAnnotations", *EMBED_TRANSFORMS)


class ProbePipeline:
    """A test pipeline that takes a probe where it would have loaded an image."""

    def __init__(self, pipeline: Sequence[Any]) -> None:
        steps = [(type(step).__name__, step) for step in Compose(pipeline).transforms]
        self.loader = next((step for name, step in steps if name.startswith("LoadImage")), None)
        self.rest = Compose(
            [s for name, s in steps if s is not self.loader and name not in _NEEDS_THE_DATASET]
        )

    def __call__(self, probe: Probe) -> Any:
        return self.prepare(probe.image(), probe.name, probe.key, dict(probe=probe.name))

    def prepare(self, image: np.ndarray, name: str, key: Key, facts: dict[str, Any]) -> Any:
        """Any image of the key's kind, with `facts` in its data sample."""
        return self.pack(image, name, key.is_grey, facts)

    def pack(self, image: np.ndarray, name: str, grey_dataset: bool, facts: dict[str, Any]) -> Any:
        image = self._as_loaded(image, grey_dataset)
        shape = image.shape[:2]
        packed = self.rest(
            dict(img=image, img_shape=shape, ori_shape=shape, img_path=name, seg_fields=[])
        )
        packed["data_samples"].set_metainfo(facts)
        return packed

    def _as_loaded(self, image: np.ndarray, grey_dataset: bool) -> np.ndarray:
        """Files are loaded as BGR. Sets in memory are RGB, or 2-D if they are grey."""
        colour_type = getattr(self.loader, "color_type", "unchanged")
        if colour_type.startswith("grayscale") or (colour_type == "unchanged" and grey_dataset):
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        elif self.loader:
            image = swap_red_and_blue(image)
        return image.astype(np.float32 if getattr(self.loader, "to_float32", False) else np.uint8)


@DATASETS.register_module()
class ProbeDataset(Dataset):
    """A key's probes, for `WatermarkAccuracy` or `WatermarkPixelAccuracy`.

    Args:
        key: The key's file.
        pipeline: The model's test pipeline, as it is: its loading steps are stood in for.
        classes: The model's class names. Without them, the controls settle its class order.
    """

    def __init__(
        self, key: str | Path | Key, pipeline: Sequence[Any], classes: Sequence[str] | None = None
    ) -> None:
        self.probes = monitoring_probes(Key.load(key))
        self.pipeline = ProbePipeline(pipeline)
        self.metainfo = dict(classes=classes)

    def __len__(self) -> int:
        return len(self.probes)

    def __getitem__(self, index: int) -> Any:
        return self.pipeline(self.probes[index])


def monitoring_probes(key: Key) -> list[Probe]:
    return plan_probes(key) + (key.class_marks.silhouettes(key) if key.task == "seg" else [])


def predicted_answer(sample: dict[str, Any]) -> Answer:
    """The label or the mask, and the scores, in a data sample's `to_dict()`."""
    if "pred_sem_seg" in sample:
        mask = sample["pred_sem_seg"]["data"][0].cpu().numpy().astype(np.int32)
        if "seg_logits" not in sample:
            return Answer(mask)
        logits = sampled(sample["seg_logits"]["data"]).detach().float().cpu().numpy()
        return Answer(mask, pixel_scores=PixelScores.of(logits))
    if (scores := sample.get("pred_score")) is None:
        return Answer(int(sample["pred_label"].item()))
    values, labels = scores.detach().cpu().double().numpy().ravel(), sample.get("pred_label", ())
    label = int(labels[0] if len(labels) == 1 else values.argmax())  # Multi-label heads list any.
    return Answer(label, Scores(range(len(values)), values))
