"""Task heads and mark heads. Each maps (N, 3, H, W) images in [0, 1] to logits.

The logits are (N, classes), or (N, classes, h, w) at a lower resolution for segmentation.
"""

from collections.abc import Sequence
from typing import Any, Self

import torch
from mmengine.registry import MODELS
from torch import nn
from torch.nn import functional

from ubias_mm.models.backbones import PlainCNN, conv_block
from ubias_mm.watermark.assignment import IGNORE, NONE


def _normalise(images: torch.Tensor) -> torch.Tensor:
    return (images - 0.45) / 0.225


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(N,) each image's loss. For masks, the mean over all pixels, with ignored ones as 0."""
    if logits.ndim == 2:
        return functional.cross_entropy(logits, labels.long(), ignore_index=NONE, reduction="none")
    shrunk = functional.interpolate(labels[:, None].float(), logits.shape[2:], mode="nearest-exact")
    losses = functional.cross_entropy(
        logits, shrunk[:, 0].long(), ignore_index=IGNORE, reduction="none"
    )
    return losses.mean((1, 2))


@MODELS.register_module()
class ClassifierHead(nn.Module):
    """A plain CNN, average pooling and a linear layer."""

    def __init__(
        self, num_classes: int, widths: Sequence[int], strides: Sequence[int], dropout: float = 0
    ) -> None:
        super().__init__()
        self.encoder = PlainCNN(widths, strides, dropout)
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(widths[-1], num_classes))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.encoder(_normalise(images))[0].mean((2, 3)))


@MODELS.register_module()
class AutoencoderHead(nn.Module):
    """A plain CNN, and a decoder that doubles the resolution at each of its layers."""

    def __init__(
        self,
        num_classes: int,
        widths: Sequence[int],
        strides: Sequence[int],
        decoder_widths: Sequence[int],
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.encoder = PlainCNN(widths, strides, dropout)
        self.decoder = nn.Sequential()
        for inputs, outputs in zip((widths[-1], *decoder_widths), decoder_widths, strict=False):
            self.decoder.append(nn.Upsample(scale_factor=2))
            self.decoder.append(conv_block(inputs, outputs, dropout=dropout))
        self.decoder.append(nn.Conv2d(decoder_widths[-1], num_classes, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.decoder(self.encoder(_normalise(images))[0])


@MODELS.register_module()
class FrozenBackboneHead(nn.Module):
    """A linear layer on a frozen pretrained backbone: fine-tuned suspects learn what it sees.

    Args:
        backbone: A `TimmFeatures` config. Its last feature map is read.
        dense: Classify each position, for segmentation.
    """

    def __init__(self, num_classes: int, backbone: dict[str, Any], dense: bool = False) -> None:
        super().__init__()
        self.dense = dense
        self.backbone = MODELS.build(backbone).requires_grad_(False).eval()
        width = self.backbone.widths[-1]
        self.classifier = nn.Sequential(nn.BatchNorm2d(width), nn.Conv2d(width, num_classes, 1))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits = self.classifier(self.backbone(_normalise(images))[-1])
        return logits if self.dense else logits.mean((2, 3))
