"""What happens to a marked image on its way to a suspect, so that marks learn to survive it."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from PIL import Image
from torch import nn
from torch.nn import functional

from ubias_mm.models.batches import to_batch, to_images
from ubias_mm.watermark.assignment import IGNORE

_LUMA = (0.299, 0.587, 0.114)
_CHROMA_BLOCK = {1: (1, 2), 2: (2, 2)}  # By Pillow's subsampling code.


def through_jpeg(batch: torch.Tensor, options: Sequence[dict[str, Any]]) -> torch.Tensor:
    """The real codec's output, with the gradient of its chroma subsampling alone.

    Args:
        options: Pillow's JPEG settings for each image, all with the same `subsampling`.
    """
    decoded = []
    for image, settings in zip(to_images(batch), options, strict=True):
        buffer = io.BytesIO()
        Image.fromarray(image).save(buffer, "JPEG", **settings)
        decoded.append(np.asarray(Image.open(buffer)))
    smooth = batch
    if block := _CHROMA_BLOCK.get(options[0]["subsampling"]):
        luma = (batch * batch.new_tensor(_LUMA)[:, None, None]).sum(1, keepdim=True)
        chroma = functional.avg_pool2d(batch - luma, block)
        smooth = luma + functional.interpolate(chroma, batch.shape[2:], mode="bilinear")
    real = to_batch(torch.from_numpy(np.stack(decoded))).to(batch.device)
    return smooth + (real - smooth).detach()


def through_own_jpeg(residual: torch.Tensor, options: dict[str, Any]) -> torch.Tensor:
    """What is left of a residual when a JPEG is saved again with its own tables.

    The image already lies on the quantisation grid, so the residual is rounded by itself.
    """
    middle = 128 / 255
    return through_jpeg(residual + middle, [options] * len(residual)) - middle


@MODELS.register_module()
class RandomJPEG(nn.Module):
    """Saves `share` of a batch as JPEG, each image at a random quality."""

    def __init__(self, quality: tuple[int, int] = (60, 100), share: float = 0.75) -> None:
        super().__init__()
        self.quality, self.share = quality, share

    def forward(self, images: torch.Tensor, marks: torch.Tensor) -> tuple[torch.Tensor, ...]:
        count = math.ceil(len(images) * self.share)
        qualities = torch.randint(self.quality[0], self.quality[1] + 1, (count,)).tolist()
        saved = through_jpeg(images[:count], [dict(quality=q, subsampling=2) for q in qualities])
        return torch.cat([saved, images[count:]]), marks


@MODELS.register_module()
class RandomWarp(nn.Module):
    """Zooms, rotates, shifts and flips images, and maps of marks with them.

    Args:
        zoom: The range of magnifications.
        degrees: The largest rotation.
        shift: The largest shift, as a share of the side.
        size: The output's largest side.
        share: The share of a batch that is warped. The rest is only flipped.
        shear: The largest shear, in degrees.
        upside_down: Flip vertically too.
        nearest_border: Repeat the nearest pixel beyond the image, in place of black.
    """

    def __init__(
        self,
        zoom: tuple[float, float] = (0.8, 1.25),
        degrees: float = 10,
        shift: float = 0.1,
        size: int = 64,
        share: float = 1,
        shear: float = 0,
        upside_down: bool = False,
        nearest_border: bool = False,
    ) -> None:
        super().__init__()
        self.zoom, self.degrees, self.shift, self.size = zoom, degrees, shift, size
        self.share, self.shear, self.upside_down = share, shear, upside_down
        self.padding = "border" if nearest_border else "zeros"

    def forward(self, images: torch.Tensor, marks: torch.Tensor) -> tuple[torch.Tensor, ...]:
        count, side = len(images), images.shape[-1]
        size = min(self.size, side)
        variation = torch.rand(7, count, device=images.device)
        variation[2:, math.ceil(count * self.share) :] = 0.5
        flip, turn, zoom, angle, across, down, shear = variation
        low, high = self.zoom
        reach = size / side / (low * (high / low) ** zoom)
        angle = (2 * angle - 1) * math.radians(self.degrees)
        cos, sin, flip = reach * angle.cos(), reach * angle.sin(), (flip < 0.5) * 2 - 1
        across, down = (2 * self.shift * (2 * value - 1) for value in (across, down))
        shear = (math.radians(self.shear) * (2 * shear - 1)).tan()
        turn = 1 - 2 * ((turn < 0.5) & self.upside_down)
        entries = [cos * flip, (shear * cos - sin) * turn, across]
        entries += [sin * flip, (shear * sin + cos) * turn, down]
        matrices = torch.stack(entries, 1).view(-1, 2, 3)
        grid = functional.affine_grid(matrices, [count, 3, size, size], align_corners=False)
        if marks.ndim == 3:
            # Shifted so that the zeros from outside the image come back as IGNORE.
            shifted = (marks[:, None] - IGNORE).float()
            warped = functional.grid_sample(shifted, grid.float(), "nearest", align_corners=False)
            marks = warped[:, 0].long() + IGNORE
        return functional.grid_sample(images, grid, "bilinear", self.padding, False), marks
