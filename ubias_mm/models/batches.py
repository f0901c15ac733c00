"""Between the package's images and the networks' (N, 3, H, W) floats in [0, 1]."""

import numpy as np
import torch


def to_batch(images: torch.Tensor) -> torch.Tensor:
    """From (N, H, W, 3) uint8."""
    return images.permute(0, 3, 1, 2).float() / 255


def to_images(batch: torch.Tensor) -> np.ndarray:
    """To (N, H, W, 3) uint8, rounded and clipped."""
    levels = (batch.detach().float() * 255).round().clamp(0, 255).byte()
    return levels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
