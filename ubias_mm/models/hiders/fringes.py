"""The default hider for small images."""

from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import nn
from torch.nn import functional

from ubias_mm.errors import UbiasError
from ubias_mm.models.hiders.base import GREEN_MAGENTA, RED_BLUE, Hider, brightness_and_gain
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.fringes import FAINTEST, FringeEmbedder

_SMOOTH, _SLOPE, _RIDGE = (0, 1, 2, 1, 0), (-1, -2, 0, 2, 1), (-1, 0, 2, 0, -1)
# Profiles down and across. Each is even across, so that a horizontal flip keeps the mark.
_SHAPES = (
    (_SLOPE, _SMOOTH),
    (_RIDGE, _SMOOTH),
    (_SMOOTH, _RIDGE),
    (_SLOPE, _RIDGE),
    (_RIDGE, _RIDGE),
)
_SIDE = len(_SMOOTH)
_JITTER = 0.1


@MODELS.register_module()
class FringeHider(Hider):
    """A pool of learned kernels. The differentiable twin of the `FringeEmbedder` that it exports.

    A pattern that is independent of the image changes a first-layer filter's energy only by its
    own square, which a suspect is slow to find. One that follows the image's edges changes it in
    proportion. Marks come in pairs of opposite sign, so that two classes teach each feature.

    Args:
        gain_exponent: See `FringeEmbedder`.
    """

    colours: torch.Tensor

    def __init__(self, gain_exponent: float = -0.2, **common: Any) -> None:
        super().__init__(**common)
        self.gain_exponent, pairs = gain_exponent, -(-self.num_marks // 2)
        self.weight = nn.Parameter(torch.randn(pairs, _SIDE, _SIDE))
        self.register_buffer("colours", torch.ones(pairs, 3))

    def start_from(self, secret: bytes, auxiliary: np.ndarray | None = None) -> None:
        """Edge and ridge detectors, first in green-magenta, where photos vary least."""
        if auxiliary is not None or self.grey:
            raise UbiasError(
                "FringeHider needs colour images, and takes no auxiliary set. Use "
                "configs/dwn/tiles_cls.py."
            )
        pairs = len(self.weight)
        noise = draws.uniform(secret, "kernels", self.weight.numel()).reshape(self.weight.shape)
        turns, shapes = np.divmod(np.arange(pairs), len(_SHAPES))
        kernels = np.array([np.outer(*_SHAPES[shape]) for shape in shapes], float)
        kernels /= kernels.std((1, 2), keepdims=True)
        self.weight.data[:] = torch.from_numpy(kernels + _JITTER * 12**0.5 * (noise - 0.5))
        jitter = 2 * _JITTER * (draws.uniform(secret, "hue", 1) - 0.5)
        angles = (np.pi * turns / (turns.max() + 1) + jitter)[:, None]
        colours = np.cos(angles) * GREEN_MAGENTA + np.sin(angles) * RED_BLUE
        self.colours[:] = torch.from_numpy(colours / np.square(colours).mean(1)[:, None] ** 0.5)

    def marks(self) -> tuple[torch.Tensor, torch.Tensor]:
        """`FringeEmbedder`'s kernels and colours."""
        even = self.weight + self.weight.flip(2)
        if self.coarse_colour:
            spread = even.new_tensor(np.outer(_SMOOTH[1:-1], _SMOOTH[1:-1]))[None, None]
            even = functional.conv_transpose2d(even[:, None], spread, stride=2)[:, 0]
        kernels = functional.normalize(even - even.mean((1, 2), keepdim=True), dim=(1, 2))  # type: ignore[arg-type]
        both_signs = torch.stack([kernels, -kernels], 1).flatten(0, 1)
        return both_signs[: self.num_marks], self.colours.repeat_interleave(2, 0)[: self.num_marks]

    def forward(
        self, images: torch.Tensor, marks: torch.Tensor, pictures: None = None
    ) -> torch.Tensor:
        """The residual, for (N, H, W) or (N, 1, 1) marks with NONE where nothing is added."""
        (kernels, colours), (grey, gain) = (
            self.marks(),
            brightness_and_gain(images, self.gain_exponent),
        )
        padded = functional.pad(grey[:, None], [kernels.shape[1] // 2] * 4, "reflect")
        marks = marks.expand_as(grey)
        chosen, marked = marks.clamp(min=0), marks != NONE
        edges = functional.conv2d(padded, kernels[:, None]).gather(1, chosen[:, None])[:, 0]
        edges = edges * gain * marked
        power = edges.square().sum((1, 2), keepdim=True) / marked.sum((1, 2), keepdim=True).clamp(1)
        edges = edges * self.amplitude / 255 / (power + FAINTEST**2).sqrt()
        return (edges[..., None] * colours[chosen]).permute(0, 3, 1, 2)

    def export(self) -> FringeEmbedder:
        kernels, colours = (part.detach().float().cpu().numpy() for part in self.marks())
        return FringeEmbedder(kernels, colours, self.reference, self.gain_exponent, self.amplitude)
