"""Every kind of suspect, and which of them a user's arguments name."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm

from ubias_mm.datasets.layouts.source import read_text
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.answer_files import LABEL_KINDS, AnswerTable, MaskFolder
from ubias_mm.evaluation.suspects.base import Preprocessing, Suspect
from ubias_mm.evaluation.suspects.endpoint import Endpoint
from ubias_mm.evaluation.suspects.function import FunctionSuspect
from ubias_mm.evaluation.suspects.hub_models import HuggingFaceSuspect, TimmSuspect
from ubias_mm.evaluation.suspects.mm_model import MMSuspect
from ubias_mm.evaluation.suspects.onnx_model import OnnxSuspect
from ubias_mm.watermark.key import Key

__all__ = ["Endpoint", "Model", "Preprocessing", "Suspect", "is_url", "open_answers", "open_model"]

Model = str | Path | Suspect | Callable[[np.ndarray], Any]


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def open_answers(path: Path, key: Key, labels: str | None) -> Suspect:
    if labels not in (None, *LABEL_KINDS):
        raise UbiasError(f"--labels takes one of: {', '.join(LABEL_KINDS)}.")
    if not path.exists():
        raise UbiasError(f"{path}: no such answers. Check the path.")
    if path.is_dir() != (key.task == "seg"):
        form = "a folder of masks" if key.task == "seg" else "a CSV with the columns file,label"
        raise UbiasError(f"{path}: for this key, give the answers as {form}.")
    return (MaskFolder if path.is_dir() else AnswerTable)(path, key, labels)


def open_model(
    model: Model, checkpoint: str | Path | None, task: str, preprocessing: Preprocessing
) -> Suspect:
    kind, name = _recognise(model)
    if checkpoint and kind not in ("mm", "timm"):
        raise UbiasError("--checkpoint goes with an mm config or a timm name. Leave it out here.")
    if preprocessing != Preprocessing() and kind not in ("onnx", "timm", "hf"):
        raise UbiasError(
            "This suspect prepares its own input. Leave out --size, --mean, --std and --bgr."
        )
    if isinstance(model, Suspect):
        return model
    if callable(model):
        return FunctionSuspect(model)
    if kind == "mm":
        if not checkpoint:
            raise UbiasError(f"{name}: a config needs its weights. Add --checkpoint.")
        return MMSuspect.load(name, checkpoint)
    builders: dict[str, Callable[[], Suspect]] = dict(
        http=lambda: Endpoint(name),
        python=lambda: FunctionSuspect.from_file(name),
        onnx=lambda: OnnxSuspect(name, preprocessing),
        timm=lambda: TimmSuspect(name, checkpoint, preprocessing),
        hf=lambda: HuggingFaceSuspect(name, task, preprocessing),
    )
    return builders[kind]()


def _recognise(model: Model) -> tuple[str, str]:
    if not isinstance(model, str | Path):
        return "object", ""
    name = str(model)
    prefix, _, rest = name.partition(":")
    if is_url(name):
        return "http", name
    if prefix in ("timm", "hf"):
        return prefix, rest
    if re.fullmatch(r".+\.py:\w+", name):
        return "python", name
    if kind := {".py": "mm", ".onnx": "onnx"}.get(Path(name).suffix.lower()):
        return kind, name
    if (settings := Path(name, "config.json")).is_file():
        return "timm" if '"pretrained_cfg"' in read_text(settings) else "hf", name
    if name.startswith("timm/") or timm.is_model(name):
        return "timm", name
    raise UbiasError(
        f"{name}: not a model that can be opened. Give an mm config (with --checkpoint), an .onnx "
        "file, a model's folder, timm:NAME, hf:NAME, FILE.py:FUNCTION or a URL."
    )
