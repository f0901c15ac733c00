"""The augmentations that the paper's suspects train with."""

import math
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS
from mmseg.datasets import RandomCrop


@TRANSFORMS.register_module()
class RandomNearestAffine(BaseTransform):
    """Keras's random affine: borders repeat the nearest pixel, and each axis has its own zoom.

    Required and Modified Keys:

    - img

    Args:
        degrees: The largest rotation.
        shift: The largest shift, as a share of the side.
        shear: The largest shear, in degrees.
        zoom: How far the magnification may differ from 1.
    """

    def __init__(self, degrees: float, shift: float, shear: float, zoom: float) -> None:
        self.limits = np.array([math.radians(degrees), math.radians(shear), *[shift, zoom] * 2])

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = np.array(results["img"].shape[1::-1])
        angle, shear, across, wide, down, tall = np.random.uniform(-self.limits, self.limits)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = turn @ [[1, -np.sin(shear)], [0, np.cos(shear)]] * [1 + wide, 1 + tall]
        centre = (size - 1) / 2
        offset = centre - matrix @ centre + size * [across, down]
        results["img"] = cv2.warpAffine(
            results["img"],
            np.column_stack([matrix, offset]),
            size.tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return results


@TRANSFORMS.register_module()
class RandomGridCrop(RandomCrop):
    """mmseg's RandomCrop, with its corner on a grid of `step` pixels.

    A network of that stride then sees each pixel as it would in the whole image, at a fraction of
    the cost.
    """

    def __init__(self, step: int, **crop: Any) -> None:
        super().__init__(**crop)
        self.step = step

    def crop(self, img: np.ndarray, crop_bbox: tuple[int, int, int, int]) -> np.ndarray:
        top, bottom, left, right = crop_bbox
        up, back = top % self.step, left % self.step
        return img[top - up : bottom - up, left - back : right - back]
