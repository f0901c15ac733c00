"""How far a marked image is from its original, and how far it may be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ubias_mm.watermark.embedding import SSIM_C2, SSIM_WINDOW, add_residual

SSIM_C1 = (0.01 * 255) ** 2
STRIP_PIXELS = 2**16

WEAKEST = 0.25
"""An image that keeps less of the full mark than this is passed over."""

_ATTEMPTS = 8

Quality = tuple[float, float]
"""SSIM, and PSNR in dB."""


def mean_squared_error(original: np.ndarray, marked: np.ndarray) -> float:
    return cv2.norm(original, marked, cv2.NORM_L2SQR) / original.size


def psnr(original: np.ndarray, marked: np.ndarray) -> float:
    error = mean_squared_error(original, marked)
    return 10 * math.log10(255**2 / error) if error else math.inf


def ssim(original: np.ndarray, marked: np.ndarray) -> float:
    """scikit-image's SSIM at its defaults, computed faster and in strips of bounded memory."""
    margin = SSIM_WINDOW - 1
    total = count = 0.0
    height = max(32, STRIP_PIXELS // original.shape[1])
    for top in range(0, len(original) - margin, height):
        rows = slice(top, top + height + margin)
        values = _ssim_map(original[rows], marked[rows])
        total += values.sum(dtype=np.float64)
        count += values.size
    return float(total / count)


def _ssim_map(original: np.ndarray, marked: np.ndarray) -> np.ndarray:
    def local_mean(values: np.ndarray) -> np.ndarray:
        edge = SSIM_WINDOW // 2
        return cv2.blur(values, (SSIM_WINDOW, SSIM_WINDOW))[edge:-edge, edge:-edge]

    x, y = original.astype(np.float32), marked.astype(np.float32)
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    unbiased = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    covariance = unbiased * (local_mean(x * y) - product)
    variances = unbiased * (local_mean(x * x + y * y) - squares)
    luminance = (2 * product + SSIM_C1) / (squares + SSIM_C1)
    return luminance * (2 * covariance + SSIM_C2) / (variances + SSIM_C2)


def measure(original: np.ndarray, marked: np.ndarray) -> Quality:
    return ssim(original, marked), psnr(original, marked)


def summarise(qualities: Sequence[Quality]) -> dict[str, float]:
    values = np.array(qualities)
    figures = values.mean(axis=0).tolist() + values.min(axis=0).tolist()
    return dict(zip(("ssim", "psnr", "min_ssim", "min_psnr"), figures, strict=True))


@dataclass(frozen=True)
class Budget:
    """The least PSNR, in dB, and the least SSIM of every marked file."""

    psnr: float
    ssim: float

    @property
    def squared_error(self) -> float:
        return 255**2 / 10 ** (self.psnr / 10)

    def tightened(self, ssim_share: float, decibels: float) -> Budget:
        return Budget(self.psnr + decibels, 1 - ssim_share * (1 - self.ssim))

    def spent(self, original: np.ndarray, marked: np.ndarray) -> float:
        """The share of the tighter limit that is used. It grows as the strength squared."""
        return max(
            mean_squared_error(original, marked) / self.squared_error,
            (1 - ssim(original, marked)) / (1 - self.ssim),
        )

    def mark(
        self,
        image: np.ndarray,
        residual: np.ndarray,
        reopen: Callable[[np.ndarray], np.ndarray] = np.asarray,
        most: float = 1,
        weakest: float = WEAKEST,
    ) -> tuple[float, np.ndarray]:
        """The strength, up to `most`, that keeps the image within the budget, and the result.

        The strength is 0, and the image is returned as it is, if too little of the mark is left.

        Args:
            reopen: What saving and loading make of an image.
            weakest: The share of the mark that must be left.
        """
        full, strength = add_residual(image, residual, most), float(most)
        for attempt in range(_ATTEMPTS):
            marked = reopen(add_residual(image, residual, strength) if attempt else full)
            spent = self.spent(image, marked)
            if spent <= 1:
                # Rounding, clipping and the codec may each have eaten the mark. This is the dot
                # product of the change that is left with the full one, from three distances.
                left = mean_squared_error(image, marked) + mean_squared_error(image, full)
                left = (left - mean_squared_error(marked, full)) / 2
                if left > weakest * most * cv2.norm(residual, cv2.NORM_L2SQR) / residual.size:
                    return strength, marked
                break
            strength = float(np.float32(strength * (0.99 - 0.01 * attempt) / math.sqrt(spent)))
        return 0.0, image


COLOUR_BUDGET = Budget(psnr=38, ssim=0.99)
GREY_BUDGET = Budget(psnr=35, ssim=0.98)  # A mark in luminance has no quiet direction to hide in.
