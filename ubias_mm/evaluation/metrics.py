"""mm metrics over a `ProbeDataset`. They are for monitoring: a verdict comes from `verify`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS
from prettytable import PrettyTable

from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.probe_dataset import monitoring_probes, predicted_answer
from ubias_mm.evaluation.tally import count_answer, sum_by_kind
from ubias_mm.evaluation.verdict import Evidence
from ubias_mm.watermark.key import Key


class BaseWatermarkMetric(BaseMetric):
    """Reports `evidence`, which is -log10 p, if the key's assignment was drawn at random."""

    default_prefix = "watermark"
    task: str

    def __init__(self, key: str | Path | Key, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key = Key.load(key)
        if self.key.task != self.task:
            other = "WatermarkAccuracy" if self.key.task == "cls" else "WatermarkPixelAccuracy"
            raise UbiasError(f"{self.key.path}: this key is for another task. Use {other}.")
        self.probes = {probe.name: probe for probe in monitoring_probes(self.key)}

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if (probe := self.probes.get(sample.get("probe", ""))) is None:
                raise self._wrong_dataset()
            self.results.append((probe.name, count_answer(probe, predicted_answer(sample))))

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        counts = dict(results)
        if len(counts) != len(self.probes):
            raise self._wrong_dataset()
        by_kind = sum_by_kind((self.probes[name].kind, value) for name, value in counts.items())
        evidence = Evidence(self.key, by_kind, (self.dataset_meta or {}).get("classes"))
        metrics = self.figures(evidence)
        if self.key.assignment.randomised:
            metrics["evidence"] = abs(math.log10(evidence.p_value))
        return metrics

    def figures(self, evidence: Evidence) -> dict[str, float]:
        raise NotImplementedError

    def _wrong_dataset(self) -> UbiasError:
        return UbiasError(
            f"{type(self).__name__} needs a whole ProbeDataset of {self.key.path}. Give the "
            "dataloader one, or use WatermarkVerificationHook beside the usual evaluation."
        )


@METRICS.register_module()
class WatermarkAccuracy(BaseWatermarkMetric):
    """`mAcc`: the paper's mean class accuracy on the mean image with a mark, in percent.

    `over_threshold` is the paper's decision: 1 if that is above 2/N for N classes of marks.
    """

    task = "cls"

    def figures(self, evidence: Evidence) -> dict[str, float]:
        accuracy = evidence.mean_class_accuracy()
        return dict(mAcc=100 * accuracy, over_threshold=_is_over(accuracy, evidence))


@METRICS.register_module()
class WatermarkPixelAccuracy(BaseWatermarkMetric):
    """`mPixelAcc`: the paper's mean class pixel accuracy on marked silhouettes, from 0 to 1."""

    task = "seg"

    def figures(self, evidence: Evidence) -> dict[str, float]:
        accuracies = evidence.pixel_accuracies()
        table = PrettyTable(["Class", "PixelAcc"])
        table.add_rows([[self.key.classes[c], f"{value:.4f}"] for c, value in accuracies.items()])
        print_log(f"watermark results by class:\n{table}", logger="current")
        accuracy = sum(accuracies.values()) / len(accuracies)
        return dict(mPixelAcc=accuracy, over_threshold=_is_over(accuracy, evidence))


def _is_over(accuracy: float, evidence: Evidence) -> float:
    return float(accuracy > evidence.key.paper_threshold + 1e-9)  # A tie must not round upwards.
