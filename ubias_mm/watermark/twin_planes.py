"""A twin's residual as a key stores it: square planes of whole numbers, whatever the image's shape.

The luma plane comes first, then Cb and Cr at half its side. Stored keys depend on this layout.
"""

import cv2
import numpy as np

STEPS_A_LEVEL = 2
TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]], np.float32)
"""From Y, Cb and Cr, as in JPEG."""


def chroma_side(side: int) -> int:
    return (side + 1) // 2


def quantise(planes: np.ndarray) -> np.ndarray:
    return np.rint(planes * STEPS_A_LEVEL).clip(-127, 127).astype(np.int8)


def as_residual(planes: np.ndarray, side: int, bgr: bool = False) -> np.ndarray:
    """(side, side, 3) float32, in grey levels."""
    levels, half = planes.astype(np.float32) / STEPS_A_LEVEL, chroma_side(side)
    chroma = (cv2.resize(plane, (side, side)) for plane in levels[side**2 :].reshape(2, half, half))
    luma = levels[: side**2].reshape(side, side)
    return cv2.transform(cv2.merge([luma, *chroma]), TO_RGB[::-1] if bgr else TO_RGB)
