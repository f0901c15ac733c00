"""Finding two versions of an image that networks see as far apart as possible."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from ubias_mm.models.observers import Observer
from ubias_mm.models.twin_shaping import Grain, Shaping
from ubias_mm.watermark.quality import Budget
from ubias_mm.watermark.twin_planes import quantise

_FIRST_STEP, _LATER_STEPS = 3.0, 1.2
_HARDEST_MARGIN = -8


def search_twins(
    images: np.ndarray,
    labels: np.ndarray,
    observers: Sequence[Observer],
    grain: Grain,
    budget: Budget,
    steps: int,
    smallest_crop: float,
    focus: np.ndarray | None = None,
) -> np.ndarray:
    """(N, 2, values) int8, the planes of both twins of (N, side, side, 3) images.

    Args:
        smallest_crop: Each step looks at a part of the images, at least this share of their side,
            since a suspect trains on crops.
        focus: (N, side, side) from 0 to 1, how much of the residual each pixel should get.
    """
    device = observers[0].device
    pixels = torch.from_numpy(images).to(device).permute(0, 3, 1, 2).float().repeat(2, 1, 1, 1)
    targets = torch.from_numpy(labels).to(device).long().repeat(2)
    shares = None if focus is None else torch.from_numpy(focus).to(device).repeat(2, 1, 1)[:, None]
    shaping = Shaping(pixels, grain, budget, shares)
    noise = functional.normalize(torch.randn(len(images), grain.parameters, device=device))
    latents = torch.cat([noise, -noise])
    for step in range(steps):
        twins = (pixels + shaping(latents.requires_grad_())[2]).clamp(0, 255) / 255
        crop = _random_crop(images.shape[1], smallest_crop, mirrored=step // 2 % 2 == 1)
        seen, weights = crop(twins), None if shares is None else crop(shares).square()
        found = [(observer, observer(seen, step, weights)) for observer in observers]
        merit = torch.stack([_merit(*entry, targets) for entry in found]).sum()
        (gradient,) = torch.autograd.grad(merit, latents)
        length = _LATER_STEPS / math.sqrt(step) if step else _FIRST_STEP
        latents = functional.normalize(latents.detach() + length * functional.normalize(gradient))
    for observer, features in found:
        for novelty, stage in observer.by_stage(features):
            novelty.avoid(_gaps(stage.detach()))
        if observer.sight.stealth:
            focused = None if weights is None else weights[: len(images)]
            originals = observer(crop(pixels[: len(images)] / 255), step, focused)
            middles = [_sums(stage.detach()) / 2 for stage in features]
            shifts = [new - old for new, old in zip(middles, originals, strict=True)]
            for novelty, stage in observer.by_stage(shifts):
                novelty.note_shifts(stage)
    luma, chroma, _ = shaping(latents)
    planes = torch.cat([luma.flatten(1), chroma.flatten(1)], 1)
    return quantise(torch.stack(planes.chunk(2), 1).cpu().numpy())


def _merit(observer: Observer, features: list[torch.Tensor], labels: torch.Tensor) -> torch.Tensor:
    stages, sight = observer.by_stage(features), observer.sight
    apart = sum(novelty(_gaps(stage)).sum() for novelty, stage in stages)
    if sight.stealth:
        apart -= sight.stealth * sum(n.likeness(_sums(s), _gaps(s)).sum() for n, s in stages)
    ease = observer.margins(features, labels).clamp(min=_HARDEST_MARGIN).sum()
    return sight.weight * apart - sight.hardness * ease


def _gaps(features: torch.Tensor) -> torch.Tensor:
    return torch.sub(*features.chunk(2))


def _sums(features: torch.Tensor) -> torch.Tensor:
    return torch.add(*features.chunk(2))


def _random_crop(
    side: int, smallest: float, mirrored: bool
) -> Callable[[torch.Tensor], torch.Tensor]:
    height, width = (round(side * (1 - (1 - smallest) * u)) for u in torch.rand(2).tolist())
    top, left = (int(torch.randint(side - length + 1, ())) for length in (height, width))

    def crop(images: torch.Tensor) -> torch.Tensor:
        part = images[..., top : top + height, left : left + width]
        return part.flip(3) if mirrored else part

    return crop
