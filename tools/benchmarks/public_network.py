"""The pretrained networks that rivals and keyless searches use."""

from functools import cache

import numpy as np
import timm
import torch
from classifiers import DEVICE, MIXED, PHOTO_SIDE, Images, resized
from torch.nn import functional

RESNET = "resnet18.tv_in1k"  # The one that `fit` uses.
CONVNEXT = "convnext_atto.d2_in1k"


@cache
def _network(name: str) -> torch.nn.Module:
    network = timm.create_model(name, pretrained=True, features_only=True).eval()
    return network.requires_grad_(False).to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]


def side_for(height: int) -> int:
    return 128 if height >= PHOTO_SIDE else 64


def as_batch(images: Images, side: int) -> torch.Tensor:
    """(N, 3, side, side) from 0 to 255. The images are squeezed."""
    pixels = torch.from_numpy(np.stack([resized(image, side) for image in images]))
    return pixels.to(DEVICE).permute(0, 3, 1, 2).float()


def stages(pixels: torch.Tensor, side: int, network: str = RESNET) -> list[torch.Tensor]:
    """Each stage's (N, width) mean features, with the images seen at this side."""
    pixels = functional.interpolate(pixels, side, mode="bilinear", antialias=True)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=MIXED):
        maps = _network(network)((pixels / 255 - 0.45) / 0.225)
    return [stage.float().mean((2, 3)) for stage in maps]


@torch.no_grad()
def features(images: Images, network: str = RESNET) -> list[np.ndarray]:
    side = side_for(len(images[0]))
    batches = (as_batch(images[start : start + 128], side) for start in range(0, len(images), 128))
    found = zip(*(stages(batch, side, network) for batch in batches), strict=True)
    return [torch.cat(stage).cpu().numpy() for stage in found]
