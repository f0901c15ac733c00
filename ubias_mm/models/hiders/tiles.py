"""The hider for segmentation and for grey images."""

from typing import Any

import cv2
import numpy as np
import torch
from mmengine.registry import MODELS
from torch import nn

from ubias_mm.models.batches import to_images
from ubias_mm.models.hiders.base import (
    GREEN_MAGENTA,
    GREY,
    RED_BLUE,
    Hider,
    mean_picture,
)
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.embedding import local_gain
from ubias_mm.watermark.tiles import TileEmbedder, resampling_matrix

_START_SCALE = 0.25  # The hider's learning rate is relative to this.


@MODELS.register_module()
class TileHider(Hider):
    """A pool of learned tiles. The differentiable twin of the `TileEmbedder` that it exports.

    Args:
        cells: A tile's side, in cells.
        cell_size: The pixels that a cell covers at the working size.
        band: The frequencies that a tile may hold, in cycles a cell.
        gain_exponent: See `local_gain`.
        grey_share: The share of each tile's energy that is held in brightness. Left free, tiles
            drift to pure colour, which a mark head reads best. But a suspect's first filters are
            nearly blind to it, and only the brightness leads them there.
        aligned: See `TileEmbedder`.
    """

    band_mask: torch.Tensor
    resampling: torch.Tensor

    def __init__(
        self,
        cells: int = 16,
        cell_size: float = 1,
        band: tuple[float, float] = (0.05, 0.25),
        gain_exponent: float = 0.25,
        grey_share: float | None = None,
        aligned: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.gain_exponent, self.grey_share, self.aligned = gain_exponent, grey_share, aligned
        self.period = round(cells * cell_size)
        self.weight = nn.Parameter(torch.randn(self.num_marks, 1 if self.grey else 3, cells, cells))
        frequencies = torch.fft.fftfreq(cells)
        radius = torch.hypot(frequencies[:, None], frequencies)
        self.register_buffer("band_mask", (radius >= band[0]) & (radius <= band[1]), False)
        self.register_buffer(
            "resampling", torch.tensor(resampling_matrix(cells, self.period)), False
        )

    def start_from(self, secret: bytes, auxiliary: np.ndarray | None = None) -> None:
        """Start each tile as stripes that vary in brightness and in a colour of their own.

        From noise, a mark head learns nothing for hundreds of steps, and the tiles end up as
        blotches that a suspect never picks up. An auxiliary set's mean pictures replace them.
        """
        marks, channels, cells, _ = self.weight.shape
        # With colour, each pattern serves twice.
        patterns = _stripes(self.band_mask.cpu().numpy())[
            : marks if channels == 1 else -(-marks // 2)
        ]
        if auxiliary is not None:
            patterns = [mean_picture(pictures, cells) for pictures in auxiliary]
        hues = draws.uniform(secret, "hues", len(patterns))
        noise = draws.uniform(secret, "tiles", self.weight.numel()).reshape(self.weight.shape) - 0.5
        for mark, place in enumerate(draws.permutation(secret, "tile order", marks)):
            turn, number = divmod(place if auxiliary is None else mark, len(patterns))
            angle = 2 * np.pi * (hues[number] + turn / -(-marks // len(patterns)))
            colour = GREY + np.cos(angle) * GREEN_MAGENTA + np.sin(angle) * RED_BLUE
            tile = patterns[number] * (
                colour[:, None, None] if channels == 3 else np.ones((1, 1, 1))
            )
            self.weight.data[mark] = torch.from_numpy(
                _START_SCALE * (tile / tile.std() + noise[mark] / 2)
            )

    def tiles(self) -> torch.Tensor:
        """(marks, 3, cells, cells), band-limited, each with a root mean square of 1."""
        tiles = torch.fft.ifft2(torch.fft.fft2(self.weight) * self.band_mask).real
        if self.grey_share is None or tiles.shape[1] == 1:
            return _normalised(tiles).expand(-1, 3, -1, -1)
        grey = tiles.mean(1, keepdim=True)
        return self.grey_share**0.5 * _normalised(grey) + (
            1 - self.grey_share
        ) ** 0.5 * _normalised(tiles - grey)

    def forward(
        self,
        images: torch.Tensor,
        marks: torch.Tensor,
        pictures: None = None,
        offsets: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The residual of a batch.

        Args:
            marks: (N, H, W) or (N, 1, 1) mark indices, with NONE where nothing is added.
            offsets: (2, N) where each tiling starts, in pixels. Random, unless it is aligned.
        """
        count, _, height, width = images.shape
        device, period = images.device, self.period
        if offsets is None:
            offsets = torch.randint(1 if self.aligned else period, (2, count), device=device)
        rows = (offsets[0, :, None, None] + torch.arange(height, device=device)[:, None]) % period
        columns = (offsets[1, :, None, None] + torch.arange(width, device=device)) % period
        cells = (marks.clamp(min=0) * period + rows) * period + columns
        rendered = self.resampling @ self.tiles() @ self.resampling.T
        pattern = rendered.transpose(0, 1).flatten(1).index_select(1, cells.flatten())

        marked = (marks != NONE).expand(count, height, width)
        greys = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in to_images(images))
        gain = images.new_tensor(np.stack([local_gain(grey, self.gain_exponent) for grey in greys]))
        gain *= marked
        power = gain.square().sum((1, 2), keepdim=True) / marked.sum((1, 2), keepdim=True).clamp(1)
        gain *= self.amplitude / 255 / power.clamp(1e-6).sqrt()
        return (pattern.view(3, count, height, width) * gain).transpose(0, 1)

    def export(self) -> TileEmbedder:
        tiles = self.tiles().detach().permute(0, 2, 3, 1).contiguous().cpu().numpy()
        return TileEmbedder(
            tiles, self.period, self.short_side, self.gain_exponent, self.amplitude, self.aligned
        )


def _normalised(tiles: torch.Tensor) -> torch.Tensor:
    return tiles / tiles.square().mean((1, 2, 3), keepdim=True).sqrt()


def _stripes(band_mask: np.ndarray) -> list[np.ndarray]:
    """Patterns within the band, easiest first: along an axis, diagonal, then crossed."""
    cells = len(band_mask)
    down, across = 2 * np.pi * np.indices((cells, cells)) / cells
    cycles = [k for k in range(1, cells // 2 + 1) if band_mask[0, k]]
    return [
        *(np.cos(k * angle) for k in cycles for angle in (down, across)),
        *(np.cos(k * (down + across)) for k in range(1, cells // 2 + 1) if band_mask[k, k]),
        *(np.cos(j * down) + np.cos(k * across) for j in cycles for k in cycles),
    ]
