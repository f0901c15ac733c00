"""An mmpretrain or mmseg config with a checkpoint."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope

from ubias_mm.datasets.pipelines import (
    EMBED_TRANSFORMS,
    evaluation_pipeline,
    load_config,
    type_name,
)
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.probe_dataset import ProbePipeline, predicted_answer
from ubias_mm.evaluation.probes import Probe
from ubias_mm.evaluation.suspects.base import Suspect
from ubias_mm.evaluation.suspects.checkpoints import (
    checkpoint_identity,
    load_weights,
    read_checkpoint,
)
from ubias_mm.evaluation.tally import Answer

_BATCH_SIZE = dict(cls=25, seg=1)


class MMSuspect(Suspect):
    """An mm model with its test pipeline."""

    def __init__(
        self,
        model: Any,
        pipeline: ProbePipeline,
        classes: list[str] | None,
        identity: dict[str, str],
    ) -> None:
        self.model = revert_sync_batchnorm(model).to(get_device()).eval()
        self.pipeline, self.classes, self.identity = pipeline, classes, identity

    @classmethod
    def load(cls, config: str | Path, checkpoint: str | Path) -> "MMSuspect":
        """The config is run as code, so it must be trusted. The checkpoint need not be."""
        identity = {"model": str(config), **checkpoint_identity(checkpoint)}
        weights, stored = read_checkpoint(checkpoint)
        names = ((stored.get("meta") or {}).get("dataset_meta") or {}).get("classes")
        cfg = load_config(config)
        steps = [
            step for step in evaluation_pipeline(cfg) if type_name(step) not in EMBED_TRANSFORMS
        ]
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmpretrain")):
            try:
                if cfg.get("data_preprocessor") is not None:
                    cfg.model.setdefault("data_preprocessor", cfg.data_preprocessor)
                skip_downloads(cfg.model)
                model, pipeline = MODELS.build(cfg.model), ProbePipeline(steps)
            except Exception as error:
                raise UbiasError(
                    f"{config}: its model cannot be built ({error}). Correct the config, or "
                    "export the model as ONNX."
                ) from error
        load_weights(model, weights, checkpoint)
        return cls(model, pipeline, [str(name) for name in names] if names else None, identity)

    def answers(self, probes: Sequence[Probe]) -> Iterator[Answer]:
        size = _BATCH_SIZE[probes[0].key.task]
        for start in range(0, len(probes), size):
            try:
                with torch.no_grad():
                    batch = pseudo_collate([self.pipeline(p) for p in probes[start : start + size]])
                    answers = [predicted_answer(s.to_dict()) for s in self.model.test_step(batch)]
            except Exception as error:
                raise UbiasError(
                    f"{self.identity['model']} failed on a probe ({error!r}). Check that it is a "
                    "single-label model for the key's task."
                ) from error
            yield from answers


def skip_downloads(part: Any) -> None:
    """The checkpoint replaces any pretrained weights."""
    if isinstance(part, dict):
        if type_name(part) == "TimmFeatures":
            part["weights"] = False
        if part.get("pretrained") is True:
            part["pretrained"] = False
        for inner in part.values():
            skip_downloads(inner)
