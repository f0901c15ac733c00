"""Frozen networks, through whose eyes two twins are made to differ."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import nn
from torch.nn import functional


def quick_precision(device: torch.device) -> AbstractContextManager[None]:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def margins(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(N,) the log-odds of each image's own class."""
    own = functional.one_hot(labels, logits.shape[1]).bool()
    return logits[own] - logits.masked_fill(own, -torch.inf).logsumexp(1)


class Observer(nn.Module):
    """A backbone with a linear classifier on its last stage.

    Args:
        backbone: From normalised images to a feature map for each stage.
        sides: It sees images at these sizes in turn, and ranks them at the last.
        stages: Those in which twins should differ.
        hardness: The weight of making both twins hard to classify. A suspect must then learn the
            published one by heart.
    """

    def __init__(
        self,
        backbone: nn.Module,
        classifier: nn.Linear,
        sides: Sequence[int],
        stages: Sequence[int],
        hardness: float,
    ) -> None:
        super().__init__()
        self.backbone, self.classifier = backbone, classifier
        self.sides, self.stages, self.hardness = sides, stages, hardness
        self.requires_grad_(False).eval()

    @property
    def device(self) -> torch.device:
        return self.classifier.weight.device

    def forward(self, images: torch.Tensor, turn: int = -1) -> list[torch.Tensor]:
        """Each stage's (N, width) mean features, for (N, 3, H, W) images in [0, 1]."""
        side = self.sides[turn % len(self.sides)]
        if images.shape[2:] != (side, side):
            shrinks = images.shape[2] > 1.5 * side
            images = functional.interpolate(images, side, mode="bilinear", antialias=shrinks)
        with quick_precision(self.device):
            maps = self.backbone((images - 0.45) / 0.225)
        return [stage.mean((2, 3), dtype=torch.float32) for stage in maps]

    def margins(self, features: Sequence[torch.Tensor], labels: torch.Tensor) -> torch.Tensor:
        return margins(self.classifier(features[-1]), labels)
