"""The paper's hider and revealer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import nn

from ubias_mm.models.hiders.base import Hider, pictures_to_keep
from ubias_mm.watermark.network_marks import NetworkEmbedder
from ubias_mm.watermark.unet import UNet, hide

PAPER_WIDTHS = (32, 64, 128, 64, 32)


@MODELS.register_module()
class UNetHider(Hider):
    """Gw: hides an auxiliary picture z in an image x.

    Args:
        widths: The channels of the five convolutions.
        skip: Predict the residual, and round it as a file would. The paper's network predicts the
            whole image, and needs most of its training to learn to copy it.
    """

    needs_auxiliary = True

    def __init__(
        self, widths: Sequence[int] = PAPER_WIDTHS, skip: bool = False, **common: Any
    ) -> None:
        super().__init__(**common)
        self.widths, self.skip = list(widths), skip
        self.network = UNet(6, 3, widths)
        if skip:
            self.network.output.weight.data *= 0.1
            self.network.output.state_dict()["bias"].zero_()

    def start_from(self, secret: bytes, auxiliary: np.ndarray | None = None) -> None:
        self.kept = pictures_to_keep(auxiliary)

    def forward(
        self, images: torch.Tensor, marks: torch.Tensor, pictures: torch.Tensor
    ) -> torch.Tensor:
        centred = images - images.new_tensor(self.mean_colour)[:, None, None]
        residual = hide(self.network, centred, pictures, self.skip).float()
        if self.grey:
            residual = residual.mean(1, keepdim=True).expand_as(images)
        if self.skip:
            residual = residual + ((255 * residual).round() / 255 - residual).detach()
        return residual * (marks >= 0)[:, None]

    def export(self) -> NetworkEmbedder:
        weights = self.network.folded_weights()
        return NetworkEmbedder(
            self.kept, weights, self.widths, self.mean_colour, self.skip, self.grey
        )


@MODELS.register_module()
class UNetRevealer(nn.Module):
    """Gr: recovers the image x' and the auxiliary picture z' from a marked image."""

    def __init__(self, widths: Sequence[int] = PAPER_WIDTHS) -> None:
        super().__init__()
        self.network = UNet(3, 6, widths)

    def forward(self, marked: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (self.network(marked - 0.5) + 0.5).chunk(2, 1)
