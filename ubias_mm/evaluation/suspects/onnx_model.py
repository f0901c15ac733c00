"""An ONNX file, run by onnxruntime."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ubias_mm.datasets.images import resize
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.suspects.base import LocalModel, Preprocessing, file_sha256

_INPUT_TYPES = dict(float=np.float32, float16=np.float16, double=np.float64, uint8=np.uint8)


class OnnxSuspect(LocalModel):
    """Reads the input's size and layout from the graph.

    Its metadata may state `mean`, `std` and `classes`, as JSON lists.
    """

    def __init__(self, path: str | Path, preprocessing: Preprocessing) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise UbiasError(f"{path}: ONNX needs a runtime: pip install onnxruntime") from error
        self.identity = {"model": str(path), "model SHA-256": file_sha256(path)}
        try:
            self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            (self.input,) = self.session.get_inputs()
            _, *sides = self.input.shape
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
        self.channels = sides.pop(2 if self.channels_last else 0)
        self.classes = stated.get("classes")
        self.preprocessing = replace(
            preprocessing,
            size=sides if all(isinstance(side, int) for side in sides) else preprocessing.size,
            mean=preprocessing.mean or stated.get("mean", [0]),
            std=preprocessing.std or stated.get("std", [1]),
        )
        self.identity["preprocessing"] = str(self.preprocessing)

    def predict(self, image: np.ndarray) -> Any:
        settings = self.preprocessing
        image = resize(image, settings.shape or image.shape[:2])
        if self.channels == 1:
            values = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
        else:
            values = settings.ordered(image)
        if self.dtype is not np.uint8:
            values = (values / 255 - np.array(settings.mean)) / np.array(settings.std)
        batch = (values if self.channels_last else values.transpose(2, 0, 1))[None]
        return self.session.run(None, {self.input.name: batch.astype(self.dtype, order="C")})[0]
