"""An ONNX file, run by onnxruntime."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ubias_mm.datasets.images import resize
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.base import Query, file_sha256
from ubias_mm.evaluation.suspects.local_model import LocalModel, Prepared
from ubias_mm.evaluation.suspects.preprocessing import Preprocessing

_INPUT_TYPES = dict(float=np.float32, float16=np.float16, double=np.float64, uint8=np.uint8)
_FATAL_ONLY = 4


class OnnxSuspect(LocalModel):
    """Reads the input's size, layout and batch size from the graph.

    Its metadata may state `mean`, `std` and `classes`, as JSON lists.
    """

    def __init__(self, path: str | Path, preprocessing: Preprocessing) -> None:
        try:
            import onnx
            import onnxruntime
        except ImportError as error:
            raise UbiasError(
                f"{path}: ONNX needs two packages ({error}): pip install onnx onnxruntime"
            ) from error
        self.identity = {"model": str(path), "model SHA-256": file_sha256(path)}
        try:
            external = set(_external_files(onnx.load(path, "protobuf", load_external_data=False)))
            self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            (self.input,) = self.session.get_inputs()
            batch, *sides = self.input.shape
            self.channels_last = sides[2] in (1, 3) and sides[0] not in (1, 3)
            self.dtype = _INPUT_TYPES[self.input.type.removeprefix("tensor(").removesuffix(")")]
            metadata = self.session.get_modelmeta().custom_metadata_map
            stated = {
                k: json.loads(v) for k, v in metadata.items() if k in ("mean", "std", "classes")
            }
        except Exception as error:
            raise UbiasError(
                f"{path}: this is not an ONNX model whose one input is a batch of images "
                f"({error}). Export it again, or wrap it in a Python function."
            ) from error
        for name in sorted(external):
            if Path(name).anchor or ".." in Path(name).parts:
                raise UbiasError(f"{path} takes weights from outside its folder. Export it again.")
            self.identity[f"{name} SHA-256"] = file_sha256(Path(path).parent / name)
        self.fixed_batch = batch if isinstance(batch, int) and batch > 0 else None
        self.options = onnxruntime.RunOptions()
        self.options.log_severity_level = _FATAL_ONLY  # Its errors arrive as exceptions too.
        self.channels = sides.pop(2 if self.channels_last else 0)
        self.classes = stated.get("classes")
        self.preprocessing = replace(
            preprocessing,
            size=sides if all(isinstance(side, int) for side in sides) else preprocessing.size,
            mean=preprocessing.mean or stated.get("mean", [0]),
            std=preprocessing.std or stated.get("std", [1]),
        )
        self.identity["preprocessing"] = str(self.preprocessing)
        # (256, 1, channels) a table is many times faster than the arithmetic on each image.
        levels = np.arange(256)[:, None, None] / 255 - np.array(self.preprocessing.mean)
        self.levels = (levels / np.array(self.preprocessing.std)).astype(
            np.float32 if self.dtype is np.float32 else np.float64
        )

    def batch_size(self, shape: tuple[int, int]) -> int:
        return self.fixed_batch or super().batch_size(shape)

    def prepare(self, query: Query) -> Prepared:
        image, settings = query.image(), self.preprocessing
        image = resize(image, settings.shape or image.shape[:2])
        if self.channels == 1:
            values = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        else:
            values = settings.ordered(image)
        if self.dtype is not np.uint8:
            values = cv2.LUT(np.ascontiguousarray(values), self.levels)
        values = np.atleast_3d(values)
        shape = (image.shape[0], image.shape[1])
        return (values if self.channels_last else values.transpose(2, 0, 1)), shape

    def predict(self, inputs: list[Any]) -> Sequence[Any]:
        if self.fixed_batch is None and len(inputs) > 1:
            with suppress(Exception):
                return self._run_batch(inputs)
            # Some graphs declare a free batch size, but were traced with a reshape to 1.
            self.fixed_batch = 1
        if self.fixed_batch == 1:
            return [self._run_batch([one])[0] for one in inputs]
        filling = [inputs[-1]] * ((self.fixed_batch or 1) - len(inputs))
        return self._run_batch(inputs + filling)[: len(inputs)]

    def _run_batch(self, inputs: list[Any]) -> Sequence[Any]:
        batch = np.ascontiguousarray(np.stack(inputs), self.dtype)
        first, *others = self.session.run(None, {self.input.name: batch}, self.options)
        if len(inputs) > 1 and len(first) != len(inputs):
            raise ValueError(f"it gives {len(first)} outputs for {len(inputs)} images")
        rows = [first] if len(inputs) == 1 else list(first)
        if self.dataset.task == "cls" and _is_label(rows[0]):
            for scores in others:
                if _are_scores_of(scores, np.ravel(first)):
                    return list(zip(rows, scores, strict=True))
        return rows


def _is_label(output: Any) -> bool:
    return np.size(output) == 1 and np.asarray(output).dtype.kind in "iu"


def _are_scores_of(output: Any, labels: np.ndarray) -> bool:
    """A second output may as well be features, so it must name the first one's labels."""
    scores = np.asarray(output)
    is_table = scores.ndim == 2 and scores.dtype.kind == "f" and scores.shape[1] > 1
    return is_table and np.array_equal(scores.argmax(1), labels)


def _external_files(message: Any) -> Iterator[str]:
    """Tensors also lie in attributes, subgraphs and functions, so the whole model is walked."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external_files(part)
