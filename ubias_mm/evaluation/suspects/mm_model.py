"""An mmpretrain or mmseg config with a checkpoint."""

from pathlib import Path
from typing import Any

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
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.probe_dataset import ProbePipeline, predicted_answer
from ubias_mm.evaluation.suspects.base import Query, file_sha256
from ubias_mm.evaluation.suspects.checkpoints import Checkpoint
from ubias_mm.evaluation.suspects.local_model import LocalModel, Prepared


class MMSuspect(LocalModel):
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
    def load(cls, config: str | Path, checkpoint: str | Path) -> MMSuspect:
        """The config is run as code, so it must be trusted. The checkpoint need not be."""
        stored = Checkpoint(checkpoint)
        names = stored.content
        for entry in ("meta", "dataset_meta", "classes"):
            names = names.get(entry) if isinstance(names, dict) else None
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
        stored.load_into(model)
        identity = {"model": str(config), **stored.identity}
        if Path(config).is_file():
            identity["model SHA-256"] = file_sha256(config)
        return cls(model, pipeline, [str(name) for name in names] if names else None, identity)

    def prepare(self, query: Query) -> Prepared:
        packed = self.pipeline.pack(query.image(), query.name, self.dataset.grey, {})
        height, width = packed["inputs"].shape[-2:]
        return packed, (height, width)

    def predict(self, inputs: list[Any]) -> list[Answer]:
        samples = self.model.test_step(pseudo_collate(inputs))
        return [predicted_answer(sample.to_dict()) for sample in samples]


def skip_downloads(part: Any) -> None:
    """The checkpoint replaces any pretrained weights."""
    if isinstance(part, dict):
        if type_name(part) == "TimmFeatures":
            part["weights"] = False
        if part.get("pretrained") is True:
            part["pretrained"] = False
        for inner in part.values():
            skip_downloads(inner)
