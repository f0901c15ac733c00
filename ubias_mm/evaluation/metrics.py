"""mm metrics over a `ProbeDataset`. They are for monitoring: a verdict comes from `verify`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS
from prettytable import PrettyTable

from ubias_mm.datasets import ledger
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.audit import Audit
from ubias_mm.evaluation.probe_dataset import monitoring_probes, predicted_answer
from ubias_mm.evaluation.tally import Tally, tally
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.twins import TwinsFinding


class BaseWatermarkMetric(BaseMetric):
    """Reports `evidence`, which is -log10 p, if the key's assignment was drawn at random.

    With twins it adds `twins_evidence` and `class_marks_evidence`, the same for each kind, and
    `twins_agreement`: how much of the model's preference goes to the published twins, in percent.
    Those are the public copy's, or the `licensee`'s.
    """

    default_prefix = "watermark"
    task: str

    def __init__(self, key: str | Path | Key, licensee: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key = ledger.licensed(Key.load(key), licensee)
        if self.key.task != self.task:
            other = "WatermarkAccuracy" if self.key.task == "cls" else "WatermarkPixelAccuracy"
            raise UbiasError(f"{self.key.path}: this key is for another task. Use {other}.")
        self.probes = {probe.name: probe for probe in monitoring_probes(self.key)}

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if (probe := self.probes.get(sample.get("probe", ""))) is None:
                raise self._wrong_dataset()
            self.results.append((probe.name, tally(probe, predicted_answer(sample))))

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        tallies = {name: Tally(*parts) for name, parts in results}  # MMEngine makes them tuples.
        if len(tallies) != len(self.probes):
            raise self._wrong_dataset()
        probes, classes = list(self.probes.values()), (self.dataset_meta or {}).get("classes")
        audit = Audit(self.key, probes, [tallies[probe.name] for probe in probes], classes)
        metrics = self.figures(audit)
        if self.key.class_marks.assignment.randomised:
            metrics["evidence"] = abs(math.log10(audit.p_value))
        if isinstance(twins := audit.findings.get("twins"), TwinsFinding):
            for name, finding in audit.findings.items():
                metrics[f"{name}_evidence"] = abs(math.log10(finding.p_value))
            metrics["twins_agreement"] = 100 * twins.agreement
        return metrics

    def figures(self, audit: Audit) -> dict[str, float]:
        raise NotImplementedError

    def _wrong_dataset(self) -> UbiasError:
        return UbiasError(
            f"{type(self).__name__} needs a whole ProbeDataset of {self.key.path}. Give the "
            "dataloader one, or use WatermarkVerificationHook beside the usual evaluation."
        )


@METRICS.register_module()
class WatermarkAccuracy(BaseWatermarkMetric):
    """`mAcc`: the paper's mean class accuracy, in percent: how often a mark gets its class.

    The marks lie on the mean image, or on the key's carriers if they need an image's own edges.
    `over_threshold` is the paper's decision: 1 if that is above 2/N for N classes of marks.
    """

    task = "cls"

    def figures(self, audit: Audit) -> dict[str, float]:
        accuracy = audit.mean_class_accuracy() or 0.0
        return dict(mAcc=100 * accuracy, over_threshold=_is_over(accuracy, audit))


@METRICS.register_module()
class WatermarkPixelAccuracy(BaseWatermarkMetric):
    """`mPixelAcc`: the paper's mean class pixel accuracy on marked silhouettes, from 0 to 1."""

    task = "seg"

    def figures(self, audit: Audit) -> dict[str, float]:
        accuracies = audit.pixel_accuracies()
        table = PrettyTable(["Class", "PixelAcc"])
        table.add_rows([[self.key.classes[c], f"{value:.4f}"] for c, value in accuracies.items()])
        print_log(f"watermark results by class:\n{table}", logger="current")
        accuracy = sum(accuracies.values()) / len(accuracies)
        return dict(mPixelAcc=accuracy, over_threshold=_is_over(accuracy, audit))


def _is_over(accuracy: float, audit: Audit) -> float:
    threshold = audit.key.class_marks.paper_threshold(audit.key.task)
    return float(accuracy > threshold + 1e-9)  # A tie must not round upwards.
