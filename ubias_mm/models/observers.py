"""Frozen networks, through whose eyes two twins are made to differ."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from ubias_mm.models.novelty import Novelty
from ubias_mm.models.soft_gradients import soften


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def quick_precision(device: torch.device) -> AbstractContextManager[None]:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def margins(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(N,) the log-odds of each image's own class."""
    own = functional.one_hot(labels, logits.shape[1]).bool()
    return logits[own] - logits.masked_fill(own, -torch.inf).logsumexp(1)


@dataclass(frozen=True)
class Sight:
    """How an observer judges twins.

    Attributes:
        stages: Those in which twins should differ.
        weight: That of the difference.
        hardness: The weight of making both twins hard to classify. A suspect must then learn the
            published one by heart.
        ridge: With `spread`, see `Novelty`.
        sides: It sees images at these sizes in turn, and ranks them at the last. The task head
            keeps the size that it was trained at.
        grid: Features are averaged over this many cells each way. A segmenter reads each place
            apart, so its twins may differ in another way in each.
        stealth: The weight of undoing what earlier twins have in common. That is what a cheat's
            detector learns, and it is no evidence.
        softness: Unless 0, that of its ReLUs' gradients. See `soft_gradients`.
    """

    stages: Sequence[int]
    weight: float
    hardness: float
    ridge: float
    spread: float
    sides: Sequence[int] = (64,)
    grid: int = 1
    stealth: float = 0
    softness: float = 0


class Observer(nn.Module):
    """A backbone that gives a feature map of each of `widths`, perhaps with a classifier."""

    def __init__(
        self, backbone: nn.Module, widths: Sequence[int], classifier: nn.Linear | None, sight: Sight
    ) -> None:
        super().__init__()
        self.backbone, self.classifier, self.sight = backbone, classifier, sight
        self.novelties = [Novelty(widths[s], sight.ridge, sight.spread) for s in sight.stages]
        self._stored = nn.ModuleList(self.novelties)
        if sight.softness:
            soften(backbone, sight.softness)
        self.requires_grad_(False).eval()

    @property
    def device(self) -> torch.device:
        return next(self.backbone.parameters()).device

    def forward(
        self, images: torch.Tensor, turn: int = -1, focus: torch.Tensor | None = None
    ) -> list[torch.Tensor]:
        """Each stage's (N, cells, width) features, for (N, 3, H, W) images in [0, 1].

        Args:
            focus: (N, 1, H, W) how much each pixel counts.
        """
        side = self.sight.sides[turn % len(self.sight.sides)]
        if images.shape[2:] != (side, side):
            shrinks = images.shape[2] > 1.5 * side
            images = functional.interpolate(images, side, mode="bilinear", antialias=shrinks)
        with quick_precision(self.device):
            maps = self.backbone((images - 0.45) / 0.225)
        return [_pooled(stage, self.sight.grid, focus) for stage in maps]

    def margins(self, features: Sequence[torch.Tensor], labels: torch.Tensor) -> torch.Tensor:
        """All 0 without a classifier."""
        if self.classifier is None:
            return features[-1].new_zeros(len(labels))
        return margins(self.classifier(features[-1].mean(1)), labels)

    def by_stage(self, features: Sequence[torch.Tensor]) -> list[tuple[Novelty, torch.Tensor]]:
        return [(n, features[s]) for n, s in zip(self.novelties, self.sight.stages, strict=True)]


def _pooled(stage: torch.Tensor, grid: int, focus: torch.Tensor | None) -> torch.Tensor:
    if focus is None and grid == 1:
        return stage.mean((2, 3), dtype=torch.float32)[:, None]
    weights = torch.ones_like(stage[:, :1], dtype=torch.float32) if focus is None else focus
    weights = functional.adaptive_avg_pool2d(weights, (stage.shape[2], stage.shape[3]))
    # A cell's mean, scaled so that its square counts as much as its pixels do.
    sums, masses = (functional.adaptive_avg_pool2d(x, grid) for x in (stage * weights, weights))
    return (sums * (masses + 1e-6).rsqrt()).flatten(2).transpose(1, 2)
