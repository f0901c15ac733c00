"""The paper's U-Net."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval, parameters_to_vector, vector_to_parameters

_REACH = 5  # How far five 3x3 convolutions see.
_STRIP_PIXELS = 2**18


class UNet(nn.Module):
    """Five 3x3 convolutions without pooling. The second feeds the fifth, and the first the output.

    Args:
        batch_norm: False for a network whose batch norms are folded into its convolutions.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], batch_norm: bool = True
    ) -> None:
        super().__init__()
        sources = (inputs, *widths[:3], widths[3] + widths[1])
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(source, width, 3, padding=1),
                nn.BatchNorm2d(width) if batch_norm else nn.Identity(),
                nn.LeakyReLU(0.3, inplace=True),
            )
            for source, width in zip(sources, widths, strict=True)
        )
        self.output = nn.Conv2d(widths[4] + widths[0], outputs, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        first = self.layers[0](images.contiguous(memory_format=torch.channels_last))
        second = self.layers[1](first)
        fourth = self.layers[3](self.layers[2](second))
        fifth = self.layers[4](torch.cat([fourth, second], 1))
        return self.output(torch.cat([fifth, first], 1)).tanh()

    def folded_weights(self) -> np.ndarray:
        """The parameters, as one vector, of the same function built without batch norm."""
        blocks: Any = self.eval().layers
        layers = [fuse_conv_bn_eval(conv, norm) for conv, norm, _ in blocks]
        parameters = [
            p.contiguous() for layer in (*layers, self.output) for p in layer.parameters()
        ]
        return parameters_to_vector(parameters).detach().float().cpu().numpy()


def hide(
    network: nn.Module, centred: torch.Tensor, pictures: torch.Tensor, skip: bool
) -> torch.Tensor:
    """The residual Gw(x, z) - x, for images less their mean colour and pictures in [0, 1].

    Args:
        skip: The network gives the residual itself, in place of the marked image.
    """
    output = network(torch.cat([centred, pictures - 0.5], 1))
    return output if skip else output - centred


def folded_network(widths: Sequence[int], weights: np.ndarray) -> UNet:
    """A hider, from `UNet.folded_weights`."""
    with torch.random.fork_rng(devices=[]):  # Leaves a training run's random stream alone.
        network = UNet(6, 3, widths, batch_norm=False)
    vector_to_parameters(torch.tensor(weights), network.parameters())
    return network.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def hide_in_strips(
    network: UNet, images: np.ndarray, pictures: np.ndarray, mean: np.ndarray, skip: bool
) -> np.ndarray:
    """`hide` in grey levels and bounded memory, for (N, H, W, 3) uint8 images and pictures."""
    residuals = np.empty(images.shape, np.float32)
    rows = max(8 * _REACH, _STRIP_PIXELS // images.shape[2])
    for top in range(0, images.shape[1], rows):
        start = max(0, top - _REACH)
        strip = np.s_[:, start : top + rows + _REACH]
        centred, hidden = (
            torch.from_numpy(part).permute(0, 3, 1, 2)
            for part in (images[strip] / np.float32(255) - mean, pictures[strip] / 255)
        )
        output = hide(network, centred, hidden, skip).float().permute(0, 2, 3, 1)
        residuals[:, top : top + rows] = 255 * output[:, top - start :][:, :rows].numpy()
    return residuals
