"""Every kind of suspect, and which of them a user's arguments name.

The key stops here: a suspect is told only the facts that it needs.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ubias_mm.datasets.layouts.source import read_text
from ubias_mm.datasets.release import require_private_place
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.answer_files import MaskFolder
from ubias_mm.evaluation.suspects.answer_table import LABEL_KINDS, AnswerTable
from ubias_mm.evaluation.suspects.base import DatasetFacts, Query, Suspect
from ubias_mm.evaluation.suspects.connection import public_part
from ubias_mm.evaluation.suspects.endpoint import Endpoint
from ubias_mm.evaluation.suspects.function import FunctionSuspect
from ubias_mm.evaluation.suspects.journal import JournalIdentity
from ubias_mm.evaluation.suspects.onnx_model import OnnxSuspect
from ubias_mm.evaluation.suspects.preprocessing import Preprocessing
from ubias_mm.watermark import draws
from ubias_mm.watermark.key import Key

__all__ = [
    "Endpoint",
    "Model",
    "Preprocessing",
    "Query",
    "Suspect",
    "is_url",
    "open_answers",
    "open_model",
]

Model = str | Path | Suspect | Callable[[np.ndarray], Any]


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def open_answers(path: Path, key: Key, labels: str | None, names: Iterable[str]) -> Suspect:
    """`names` are those of all the key's probes, though an audit may ask for fewer."""
    if labels not in (None, *LABEL_KINDS):
        raise UbiasError(f"--labels takes one of: {', '.join(LABEL_KINDS)}.")
    if not os.path.exists(path):
        raise UbiasError(f"{public_part(str(path))}: no such answers. Check the path.")
    if path.is_dir() != (key.task == "seg"):
        form = "a folder of masks" if key.task == "seg" else "a CSV with the columns file,label"
        raise UbiasError(f"{path}: for this key, give the answers as {form}.")
    return (MaskFolder if path.is_dir() else AnswerTable)(path, _facts(key), labels, names)


def open_model(
    model: Model, checkpoint: str | Path | None, key: Key, preprocessing: Preprocessing
) -> Suspect:
    suspect = _build(model, checkpoint, key.task, preprocessing)
    suspect.dataset = _facts(key)
    if isinstance(suspect, Endpoint):
        suspect.journal_identity = _journal_identity(suspect, key)
    return suspect


def _facts(key: Key) -> DatasetFacts:
    return DatasetFacts(key.task, tuple(key.classes), key.is_grey, key.multilabel)


def _journal_identity(endpoint: Endpoint, key: Key) -> JournalIdentity:
    # Keyed, since a plain digest would let anyone test guesses at a token.
    digest = draws.words(key.secret, f"journal {endpoint.request_summary()}", 2).tobytes().hex()
    unkeyed = hashlib.sha256(f"{endpoint.url} {endpoint.label_path}".encode()).hexdigest()[:12]
    plain = Endpoint(endpoint.url, label_path=endpoint.label_path)
    is_plain = plain.request_summary() == endpoint.request_summary()
    if not (endpoint.journal or key.path):
        raise UbiasError("This key has no file for a journal to lie beside. Give a journal.")
    path = Path(endpoint.journal or f"{key.path}.{digest[:12]}.jsonl")
    unkeyed_path = Path(f"{key.path}.{unkeyed}.jsonl")
    if is_plain and not endpoint.journal and not path.exists() and unkeyed_path.exists():
        path = unkeyed_path
    require_private_place(path, key)
    return JournalIdentity(
        path,
        audit=dict(key=key.fingerprint, requests=digest),
        unkeyed_audit=dict(key=key.fingerprint, endpoint=unkeyed),
        is_default=not endpoint.journal,
        is_plain=is_plain,
    )


def _build(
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
    if kind == "http":
        return Endpoint(name)
    if kind == "python":
        return FunctionSuspect.from_file(name)
    if kind == "onnx":
        return OnnxSuspect(name, preprocessing)

    # Only these need torch, which takes seconds to import.
    from ubias_mm.evaluation.suspects.hub_models import HuggingFaceSuspect, TimmSuspect
    from ubias_mm.evaluation.suspects.mm_model import MMSuspect

    if kind == "timm":
        return TimmSuspect(name, checkpoint, preprocessing)
    if kind == "hf":
        return HuggingFaceSuspect(name, task, preprocessing)
    if not checkpoint:
        raise UbiasError(f"{name}: a config needs its weights. Add --checkpoint.")
    return MMSuspect.load(name, checkpoint)


def _recognise(model: Model) -> tuple[str, str]:
    if not isinstance(model, str | Path):
        return "object", ""
    name = str(model)
    prefix, _, rest = name.partition(":")
    if is_url(name):
        return "http", name
    if re.search(r"://|\?|^(?!timm:|hf:)[^/\\]+:[^/\\]*@", name) and not os.path.exists(name):
        raise UbiasError(
            f"{public_part(name)}: not a model that can be opened. An endpoint's URL starts with "
            "http:// or https://."
        )
    if prefix in ("timm", "hf"):
        return prefix, rest
    if re.fullmatch(r".+\.py:\w+", name):
        return "python", name
    if kind := {".py": "mm", ".onnx": "onnx"}.get(Path(name).suffix.lower()):
        return kind, name
    if (settings := Path(name, "config.json")).is_file():
        return "timm" if '"pretrained_cfg"' in read_text(settings) else "hf", name
    import timm

    if name.startswith("timm/") or timm.is_model(name):
        return "timm", name
    raise UbiasError(
        f"{name.partition('#')[0]}: not a model that can be opened. Give an mm config (with "
        "--checkpoint), an .onnx file, a model's folder, timm:NAME, hf:NAME, FILE.py:FUNCTION or "
        "a URL."
    )
