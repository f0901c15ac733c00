"""timm and Hugging Face models, by name or from a folder. No code from a hub is ever run."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import timm
import timm.data
import torch
from huggingface_hub import try_to_load_from_cache
from mmengine.device import get_device
from PIL import Image

from ubias_mm.datasets.images import resize
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.base import Query, file_sha256
from ubias_mm.evaluation.suspects.checkpoints import Checkpoint
from ubias_mm.evaluation.suspects.local_model import LocalModel, Prepared
from ubias_mm.evaluation.suspects.preprocessing import Preprocessing

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pth")


def _identity(name: str) -> dict[str, str]:
    files = sorted(Path(name).iterdir()) if Path(name).is_dir() else []
    digests = {f"{f.name} SHA-256": file_sha256(f) for f in files if f.suffix in _WEIGHT_SUFFIXES}
    return {"model": name, **digests}


def _hub_identity(repository: str | None, model: torch.nn.Module) -> dict[str, str]:
    """A hub's name can point to new weights tomorrow, so record the ones that answered."""
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    identity = {"weights SHA-256": digest.hexdigest()}
    name, _, revision = (repository or "").partition("@")
    for file in ("model.safetensors", "pytorch_model.bin", "config.json") if name else ():
        if isinstance(path := try_to_load_from_cache(name, file, revision=revision or None), str):
            return {"revision": Path(path).parent.name, **identity}  # .../snapshots/COMMIT/file
    return identity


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
        stored = Checkpoint(checkpoint) if checkpoint else None
        if stored:
            flags = dict(getattr(stored.content.get("args"), "__dict__", {}))  # timm's train.py.
        source = "local-dir:" if Path(name).is_dir() else "hf-hub:" if "/" in name else ""
        try:
            self.model = timm.create_model(source + name, pretrained=not checkpoint)
        except Exception as error:
            raise _cannot_load(name, error) from error
        stated = self.model.pretrained_cfg
        if stored:
            last, weights = stated["classifier"], stored.weights_for(self.model)
            last = weights.get(f"{last if isinstance(last, str) else last[0]}.weight")
            if last is not None and len(last) != self.model.num_classes:
                self.model.reset_classifier(len(last))
            stored.load_into(self.model)
            self.identity |= stored.identity
        else:
            self.classes = _timm_class_names(self.model) if self.model.num_classes > 1 else None
            if not Path(name).is_dir():
                self.identity |= _hub_identity(stated.get("hf_hub_id"), self.model)
        overrides: dict[str, Any] = dict(mean=given.mean, std=given.std)
        if given.shape:
            overrides |= dict(input_size=(3, *given.shape), crop_pct=1.0)
        flags |= {name: value for name, value in overrides.items() if value}
        settings = timm.data.resolve_data_config(flags, model=self.model)
        self.identity["preprocessing"] = str(settings)
        self.transform = timm.data.create_transform(**settings)
        self.model.to(get_device()).eval()

    def prepare(self, query: Query) -> Prepared:
        inputs = self.transform(Image.fromarray(self.given.ordered(query.image())))
        return inputs, (inputs.shape[-2], inputs.shape[-1])

    def predict(self, inputs: list[Any]) -> Any:
        return self.model(torch.stack(inputs).to(get_device())).cpu()


def _timm_class_names(model: Any) -> list[str] | None:
    if isinstance(names := model.pretrained_cfg.get("label_names"), list | tuple):
        return list(names)
    if subset := timm.data.infer_imagenet_subset(model):
        return list(timm.data.ImageNetInfo(subset).label_descriptions())
    return None


class HuggingFaceSuspect(LocalModel):
    """A transformers model for image classification or semantic segmentation."""

    class_axis = 0

    def __init__(self, name: str, task: str, given: Preprocessing) -> None:
        try:
            import transformers
        except ImportError as error:
            raise UbiasError(
                f"{name}: this needs a package ({error}): pip install transformers"
            ) from error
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
        if not Path(name).is_dir():
            self.identity |= _hub_identity(name, self.model)
        names = [label for _, label in sorted(self.model.config.id2label.items())]
        self.classes = names if len(names) > 1 else None
        self.overrides: dict[str, Any] = {
            option: np.broadcast_to(values, 3).tolist()
            for option, values in dict(image_mean=given.mean, image_std=given.std).items()
            if values
        }
        if given.shape:
            self.overrides |= dict(do_resize=False, do_center_crop=False)
        self.model.to(get_device()).eval()

    def prepare(self, query: Query) -> Prepared:
        image = query.image()
        image = self.given.ordered(resize(image, self.given.shape or image.shape[:2]))
        batch = self.processor(Image.fromarray(image), return_tensors="pt", **self.overrides)
        inputs = batch.pixel_values[0]
        return inputs, (inputs.shape[-2], inputs.shape[-1])

    def predict(self, inputs: list[Any]) -> Any:
        return self.model(torch.stack(inputs).to(get_device(), self.model.dtype)).logits.cpu()
