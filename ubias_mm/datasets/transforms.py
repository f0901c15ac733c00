"""Transforms that mark images inside an mm pipeline, as `ubias mark` would on disk."""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from ubias_mm.datasets import ledger
from ubias_mm.datasets.depth import HIGH_BYTE
from ubias_mm.datasets.images import ImageFile, as_three_channels, read_bytes, swap_red_and_blue
from ubias_mm.datasets.masks import INVALID, loader_table, values_present
from ubias_mm.datasets.reencode import published_file
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.assignment import IGNORE, NONE
from ubias_mm.watermark.index import digest_file, digest_pixels
from ubias_mm.watermark.key import Key

DECODER_TOLERANCE = 1.5
"""How far two decoders of one file may differ on average, in grey levels."""


def _as_opencv_loads(content: bytes) -> Any:
    """BGR, or None if OpenCV cannot read the format."""
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)


class BaseEmbed(BaseTransform):
    """Finds the image in the key, and marks it if the key selected it.

    Args:
        licensee: Give this licensee's copy. Only `mark` records a name in the key's ledger.
    """

    task: str
    place: str

    def __init__(self, key: str | Path | Key, licensee: str | None = None) -> None:
        self.key = ledger.licensed(Key.load(key), licensee)
        if self.key.task != self.task:
            other = "EmbedWatermark" if self.key.task == "cls" else "EmbedSegWatermark"
            raise UbiasError(f"{self.key.path}: this key is for another task. Use {other}.")

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        loaded = results.get("img")
        if not isinstance(loaded, np.ndarray):
            raise self._error(results, "there is no image yet", f"Put it {self.place}.")
        if loaded.shape[2:] != (3,) and not self.key.is_grey:
            raise self._error(results, "the marks are in colour", "Load with color_type='color'.")
        image, rows, is_bgr = self._identify(loaded, results)
        labels = self._labels(results, rows)
        if labels is not None:
            if isinstance(image, ImageFile):
                marked = _as_opencv_loads(published_file(self.key, image, rows[0], labels))
                marked = marked if is_bgr else swap_red_and_blue(marked)
            else:
                marked = self.key.publish(image, rows[0], labels, is_bgr)
            if loaded.shape != marked.shape:
                marked = np.ascontiguousarray(marked[..., 0]).reshape(loaded.shape)
            results["img"] = marked.astype(loaded.dtype, copy=False)
        return results

    def _labels(self, results: dict[str, Any], rows: list[int]) -> int | np.ndarray | None:
        """Check the labels against the key, and return them if the image is to be marked."""
        raise NotImplementedError

    def _identify(
        self, loaded: np.ndarray, results: dict[str, Any]
    ) -> tuple[np.ndarray | ImageFile, list[int], bool]:
        """The image as three channels, its rows in the key's index, and whether it is BGR.

        The file stands for the image where OpenCV reads it otherwise than the key did: it takes
        the high byte of 12-bit data, and multiplies a TIFF by its alpha.
        """
        index, path = self.key.index, results.get("img_path")
        pixels = as_three_channels(loaded.astype(np.uint8, copy=False))
        if pixels.shape[2] == 3:
            # Files are usually loaded as BGR, and sets in memory are RGB.
            orders = (True, False) if path else (False, True)
            for is_bgr in orders:
                if rows := index.rows_with_pixels(digest_pixels(pixels, is_bgr)):
                    return pixels, rows, is_bgr
        content = read_bytes(path) if path and os.path.isfile(path) else b""
        if not (rows := index.rows_with_file(digest_file(content))):
            raise self._error(
                results,
                f"the key does not know this image: it is not in the split {self.key.split!r} "
                "that the key was fitted on, or is already marked, or an earlier step changed it",
                f"Use this dataset's key on the original files, {self.place}.",
            )
        file = ImageFile.decode(content, str(path)).as_indexed(index.pixel_digests.item(rows[0]))
        original = file.pixels
        if original.shape == pixels.shape and file.shift == HIGH_BYTE:
            errors = [
                np.abs(original - pixels[..., ::step].astype(np.int16)).mean() for step in (1, -1)
            ]
            if min(errors) <= DECODER_TOLERANCE:
                is_bgr = bool(errors[1] <= errors[0])
                return swap_red_and_blue(original) if is_bgr else original, rows, is_bgr
        for is_bgr in (True, False):
            if np.array_equal(_as_opencv_loads(content), pixels if is_bgr else pixels[..., ::-1]):
                return file, rows, is_bgr
        raise self._error(
            results,
            "the image differs from its file, so an earlier step has changed it",
            f"Put the transform {self.place}, and load images with color_type='color'.",
        )

    def _error(self, results: dict[str, Any], cause: str, remedy: str) -> UbiasError:
        image = results.get("img_path") or f"sample {results.get('sample_idx', '')}".strip()
        return UbiasError(
            f"{type(self).__name__} with {self.key.path} cannot mark {image}: {cause}. {remedy}"
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(key={self.key.path})"


@TRANSFORMS.register_module()
class EmbedWatermark(BaseEmbed):
    """Gives each image that the key selected its twin, or its class's mark.

    Required Keys:

    - img: (H, W, 3) in RGB or BGR, or (H, W), from 0 to 255 and just as it was loaded.
    - gt_label

    Modified Keys:

    - img
    - gt_label: only with a key of the BadNets or Blended baseline.
    """

    task = "cls"
    place = "right after the image is loaded"

    def _labels(self, results: dict[str, Any], rows: list[int]) -> int | None:
        if self.key.multilabel:  # Twins need no label.
            return NONE if self.key.changed.item(rows[0]) else None
        label, known = results.get("gt_label"), [self.key.index.labels.item(row) for row in rows]
        value = label if isinstance(label, int) else np.asarray(label).squeeze().tolist()
        if value not in known:
            raise self._error(
                results,
                f"its label is {label}, but the key has it as class {known[0]} "
                f"({self.key.classes[known[0]]!r})",
                "Give the dataset the key's classes in the key's order, or fit a key from this "
                "config with `ubias fit CONFIG`.",
            )
        if not self.key.changed.item(rows[0]):
            return None
        if self.key.class_marks.embedder.changes_labels:
            value = results["gt_label"] = self.key.class_marks.backdoor_label(self.key, rows[0])
        return int(value)


@TRANSFORMS.register_module()
class EmbedSegWatermark(BaseEmbed):
    """Gives each image that the key selected its twin, or its classes' marks on their segments.

    The mask never changes.

    Required Keys:

    - img: (H, W, 3) in RGB or BGR, or (H, W), from 0 to 255 and just as it was loaded.
    - gt_seg_map
    - reduce_zero_label (optional)
    - label_map (optional)

    Modified Keys:

    - img
    """

    task = "seg"
    place = "right after LoadAnnotations"
    _refit = "Fit a key from this config with `ubias fit CONFIG`."

    def __init__(self, key: str | Path | Key, licensee: str | None = None) -> None:
        super().__init__(key, licensee)
        self._tables: dict[tuple[Any, ...], np.ndarray] = {}

    def _labels(self, results: dict[str, Any], rows: list[int]) -> np.ndarray | None:
        mask = results.get("gt_seg_map")
        if not isinstance(mask, np.ndarray) or mask.shape != results["img"].shape[:2]:
            raise self._error(
                results, "there is no mask of the image's size", f"Put it {self.place}."
            )
        table = self._table(results)
        if not self.key.changed[rows[0]]:
            return None
        labels = table[mask]
        present, largest = values_present(labels), self.key.index.labels[rows[0]]
        if INVALID in present or (largest in table and largest not in present):
            raise self._error(results, "its mask has other classes than the key", self._refit)
        return labels

    def _table(self, results: dict[str, Any]) -> np.ndarray:
        """(256,) the key's class for each label of this pipeline, which may renumber them."""
        reduce_zero, label_map = bool(results.get("reduce_zero_label")), results.get("label_map")
        settings = (reduce_zero, *(label_map or {}).items())
        if settings not in self._tables:
            loaded, ours = loader_table(reduce_zero, label_map), self.key.label_table
            kept = (loaded != IGNORE) & (ours != INVALID)
            kept[IGNORE] |= not reduce_zero and not label_map  # 255 is a class in binary masks.
            table = np.full(IGNORE + 1, INVALID, np.uint8)
            table[IGNORE] = IGNORE
            table[loaded[kept]] = ours[kept]
            if (table[loaded[kept]] != ours[kept]).any():
                raise self._error(results, "label_map merges classes of the key", self._refit)
            if (self.key.class_marks.assignment.class_groups[table[table < INVALID]] == NONE).all():
                raise self._error(results, "none of the key's marked classes is left", self._refit)
            self._tables[settings] = table
        return self._tables[settings]
