"""Small plain networks, shared by the DWN's heads and the stand-in suspects."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import nn

from ubias_mm.errors import UbiasError


def conv_block(inputs: int, outputs: int, stride: int = 1, dropout: float = 0) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
        nn.Dropout2d(dropout),
    )


@MODELS.register_module()
class PlainCNN(BaseModule):
    """A stack of 3x3 convolutions. Returns every layer's output, as mm backbones do."""

    def __init__(
        self,
        widths: Sequence[int],
        strides: Sequence[int],
        dropout: float = 0,
        out_indices: Sequence[int] = (-1,),
    ) -> None:
        super().__init__()
        self.widths, self.out_indices = widths, out_indices
        self.layers = nn.ModuleList(
            conv_block(inputs, outputs, stride, dropout)
            for inputs, outputs, stride in zip((3, *widths[:-1]), widths, strides, strict=True)
        )

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features = [images.contiguous(memory_format=torch.channels_last)]
        for layer in self.layers:
            features.append(layer(features[-1]))
        return tuple(features[1:][index] for index in self.out_indices)


@MODELS.register_module()
class TimmFeatures(BaseModule):
    """The feature maps of a pretrained timm model.

    Args:
        name: The model's name in timm.
        out_indices: The stages to return. Later ones are not built.
        weights: A local weights file, in place of a download. False leaves the model untrained.
    """

    network: Any

    def __init__(self, name: str, out_indices: Sequence[int], weights: str | bool = True) -> None:
        super().__init__()
        try:
            self.network = timm.create_model(
                name,
                features_only=True,
                out_indices=tuple(out_indices),
                pretrained=bool(weights),
                pretrained_cfg_overlay=dict(file=weights) if isinstance(weights, str) else None,
            )
        except Exception as error:
            raise UbiasError(
                f"{weights if isinstance(weights, str) else name}: the pretrained weights cannot "
                f"be loaded ({error}). Offline, give a local copy of them with `--pretrained "
                "FILE`, or go without with `--pretrained none`, which is weaker against fine-tuned "
                "suspects. In a DWN config that is `pretrained=FILE`, and in a model's config "
                "`weights=FILE` on the TimmFeatures entry."
            ) from error
        self.widths = self.network.feature_info.channels()
        self.network.to(memory_format=torch.channels_last)

    def init_weights(self) -> None:
        """Nothing to do: timm has already loaded or drawn the weights."""

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.network(images.contiguous(memory_format=torch.channels_last)))
