"""Hiders: the part of the DWN that turns an image and a mark into a residual."""

import math

import numpy as np
import torch
from mmengine.registry import MODELS
from scipy.special import ndtri
from torch import nn

from ubias_mm.models.batches import to_images
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.embedding import TileEmbedder, local_gain, resampling_matrix

GREEN_MAGENTA = (0.41, -0.82, 0.41)
"""The colour direction in which photos vary least, so that a faint mark stands out to a model."""

_START_SCALE = 0.25  # The hider's learning rate is relative to this.


@MODELS.register_module()
class TileHider(nn.Module):
    """A pool of learned tiles. The differentiable twin of the `TileEmbedder` that it exports.

    Args:
        num_marks: The size of the pool.
        amplitude: The residual's root mean square, in grey levels.
        reference: The short side of the images that training crops are cut from.
        grey: Learn marks in luminance alone.
        cells: A tile's side, in cells.
        cell_size: The pixels that a cell covers at the reference size.
        band: The frequencies that a tile may hold, in cycles a cell.
        gain_exponent: See `local_gain`.
        start_sparsity: Above 0, tiles start as a few gratings in place of noise.
        start_colour_spread: How far their colours start from green-magenta.
    """

    band_mask: torch.Tensor
    resampling: torch.Tensor

    def __init__(
        self,
        num_marks: int,
        amplitude: float,
        reference: int,
        grey: bool = False,
        cells: int = 16,
        cell_size: float = 1,
        band: tuple[float, float] = (0.05, 0.25),
        gain_exponent: float = 0.25,
        start_sparsity: float = 0,
        start_colour_spread: float = 0,
    ) -> None:
        super().__init__()
        self.amplitude, self.reference, self.gain_exponent = amplitude, reference, gain_exponent
        self.start_sparsity, self.start_colour_spread = start_sparsity, start_colour_spread
        self.period = round(cells * cell_size)
        self.weight = nn.Parameter(torch.randn(num_marks, 1 if grey else 3, cells, cells))
        frequencies = torch.fft.fftfreq(cells)
        radius = torch.hypot(frequencies[:, None], frequencies)
        self.register_buffer("band_mask", (radius >= band[0]) & (radius <= band[1]), False)
        self.register_buffer(
            "resampling", torch.tensor(resampling_matrix(cells, self.period)), False
        )

    def start_from(self, secret: bytes) -> None:
        marks, channels, cells, _ = self.weight.shape

        def normal(purpose: str, *shape: int) -> np.ndarray:
            return ndtri(draws.uniform(secret, purpose, math.prod(shape)).clip(1e-9)).reshape(shape)

        spectra = (
            np.fft.fft2(normal("tiles", marks, 1, cells, cells)) * self.band_mask.cpu().numpy()
        )
        patterns = np.fft.ifft2(spectra * np.abs(spectra) ** self.start_sparsity).real
        colours = np.array(GREEN_MAGENTA[:channels])[:, None, None]
        start = patterns * (
            colours + self.start_colour_spread * normal("colours", marks, channels, 1, 1)
        )
        self.weight.data.copy_(
            torch.from_numpy(start * _START_SCALE / start.std((1, 2, 3), keepdims=True))
        )

    def tiles(self) -> torch.Tensor:
        """(marks, 3, cells, cells), band-limited, each with a root mean square of 1."""
        tiles = torch.fft.ifft2(torch.fft.fft2(self.weight) * self.band_mask).real
        return (tiles / tiles.square().mean((1, 2, 3), keepdim=True).sqrt()).expand(-1, 3, -1, -1)

    def forward(
        self, images: torch.Tensor, marks: torch.Tensor, offsets: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The residual of a batch.

        Args:
            marks: (N, H, W) or (N, 1, 1) mark indices, with NONE where nothing is added.
            offsets: (2, N) where each tiling starts, in pixels. Random by default.
        """
        count, _, height, width = images.shape
        device, period = images.device, self.period
        if offsets is None:
            offsets = torch.randint(period, (2, count), device=device)
        rows = (offsets[0, :, None, None] + torch.arange(height, device=device)[:, None]) % period
        columns = (offsets[1, :, None, None] + torch.arange(width, device=device)) % period
        cells = (marks.clamp(min=0) * period + rows) * period + columns
        rendered = self.resampling @ self.tiles() @ self.resampling.T
        pattern = rendered.transpose(0, 1).flatten(1).index_select(1, cells.flatten())

        gains = np.stack([local_gain(image, self.gain_exponent) for image in to_images(images)])
        marked = (marks != NONE).expand(count, height, width)
        gain = torch.from_numpy(gains).to(device) * marked
        power = gain.square().sum((1, 2), keepdim=True) / marked.sum((1, 2), keepdim=True).clamp(1)
        gain *= self.amplitude / 255 / power.clamp(1e-6).sqrt()
        return (pattern.view(3, count, height, width) * gain).transpose(0, 1)

    def export(self) -> TileEmbedder:
        tiles = self.tiles().detach().permute(0, 2, 3, 1).contiguous().cpu().numpy()
        return TileEmbedder(tiles, self.period, self.reference, self.gain_exponent, self.amplitude)
