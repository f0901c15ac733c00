"""timm and Hugging Face models, by name or from a folder. No code from a hub is ever run."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import timm.data
from mmengine.device import get_device
from PIL import Image

from ubias_mm.datasets.images import resize
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.base import LocalModel, Preprocessing, file_sha256
from ubias_mm.evaluation.suspects.checkpoints import (
    checkpoint_identity,
    load_weights,
    read_checkpoint,
)

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pth")


def _identity(name: str) -> dict[str, str]:
    files = sorted(Path(name).iterdir()) if Path(name).is_dir() else []
    digests = {f"{f.name} SHA-256": file_sha256(f) for f in files if f.suffix in _WEIGHT_SUFFIXES}
    return {"model": name, **digests}


def _cannot_load(name: str, error: Exception) -> UbiasError:
    cause = str(error).partition("\n")[0]
    return UbiasError(
        f"{name}: the model cannot be loaded ({cause}). Check the name; offline, give a folder "
        "with the model's files."
    )


class TimmSuspect(LocalModel):
    """A timm classifier, with its published weights or with a checkpoint."""

    model: Any

    def __init__(self, name: str, checkpoint: str | Path | None, given: Preprocessing) -> None:
        self.identity, self.given = _identity(name), given
        flags: dict[str, Any] = {}
        if checkpoint:
            self.identity |= checkpoint_identity(checkpoint)
            weights, stored = read_checkpoint(checkpoint)
            flags = dict(getattr(stored.get("args"), "__dict__", {}))  # From timm's train.py.
        source = "local-dir:" if Path(name).is_dir() else "hf-hub:" if "/" in name else ""
        try:
            self.model = timm.create_model(source + name, pretrained=not checkpoint)
        except Exception as error:
            raise _cannot_load(name, error) from error
        stated = self.model.pretrained_cfg
        if checkpoint:
            last = stated["classifier"]
            last = weights.get(f"{last if isinstance(last, str) else last[0]}.weight")
            if last is not None and len(last) != self.model.num_classes:
                self.model.reset_classifier(len(last))
            load_weights(self.model, weights, checkpoint)
        else:
            self.classes = _timm_class_names(self.model)
        overrides: dict[str, Any] = dict(mean=given.mean, std=given.std)
        if given.shape:
            overrides |= dict(input_size=(3, *given.shape), crop_pct=1.0)
        flags |= {name: value for name, value in overrides.items() if value}
        settings = timm.data.resolve_data_config(flags, model=self.model)
        self.identity["preprocessing"] = str(settings)
        self.transform = timm.data.create_transform(**settings)
        self.model.to(get_device()).eval()

    def predict(self, image: np.ndarray) -> Any:
        inputs = self.transform(Image.fromarray(self.given.ordered(image)))
        return self.model(inputs[None].to(get_device()))


def _timm_class_names(model: Any) -> list[str] | None:
    if isinstance(names := model.pretrained_cfg.get("label_names"), list | tuple):
        return list(names)
    if subset := timm.data.infer_imagenet_subset(model):
        return list(timm.data.ImageNetInfo(subset).label_descriptions())
    return None


class HuggingFaceSuspect(LocalModel):
    """A transformers model for image classification or semantic segmentation."""

    def __init__(self, name: str, task: str, given: Preprocessing) -> None:
        try:
            import transformers
        except ImportError as error:
            raise UbiasError(f"{name}: this needs a package: pip install transformers") from error
        self.identity, self.given = _identity(name), given
        kind = "ImageClassification" if task == "cls" else "SemanticSegmentation"
        try:
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
            self.model, loading = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(
                name, trust_remote_code=False, weights_only=True, output_loading_info=True
            )
        except Exception as error:
            raise _cannot_load(name, error) from error
        if loading["missing_keys"]:
            raise UbiasError(f"{name} has no trained head for {kind}. Give a model that has one.")
        if revision := getattr(self.model.config, "_commit_hash", None):
            self.identity["revision"] = revision
        self.classes = [name for _, name in sorted(self.model.config.id2label.items())]
        self.overrides: dict[str, Any] = {
            option: np.broadcast_to(values, 3).tolist()
            for option, values in dict(image_mean=given.mean, image_std=given.std).items()
            if values
        }
        if given.shape:
            self.overrides |= dict(do_resize=False, do_center_crop=False)
        self.model.to(get_device()).eval()

    def predict(self, image: np.ndarray) -> Any:
        image = self.given.ordered(resize(image, self.given.shape or image.shape[:2]))
        inputs = self.processor(Image.fromarray(image), return_tensors="pt", **self.overrides)
        return self.model(inputs.pixel_values.to(get_device(), self.model.dtype)).logits
