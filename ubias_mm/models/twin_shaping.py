"""From a twin's free parameters to a residual that just spends the budget."""

from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional

from ubias_mm.watermark.embedding import SSIM_C2, SSIM_WINDOW
from ubias_mm.watermark.quality import SSIM_C1, Budget
from ubias_mm.watermark.twin_planes import TO_RGB, chroma_side

_PEAK = 4  # Times the root mean square. Higher peaks are clipped softly.
_SSIM_STRIDE = 3  # Every ninth window is enough for an estimate.
_ENERGY_IN_THE_MEAN = 0.3  # About this much of a residual shifts its window's brightness.
# When magnified: the highest luma and chroma, and how they grow with the gain from a flat area.
_MAGNIFIED_PEAKS, _FLAT_GAIN, _PEAK_A_GAIN = (9, 4), 5.5, 0.3


@dataclass(frozen=True)
class Grain:
    """How fine a twin's detail is, in cells across the image.

    Attributes:
        chroma_weight: How readily the search spends the budget on colour. 0 for grey images.
        magnified: The files are several times as large as the twins. A cell is then a visible
            patch, and the texture that hid it is seen as separate smooth parts.
    """

    luma_cells: int
    chroma_cells: int
    chroma_weight: float
    magnified: bool = False

    @property
    def parameters(self) -> int:
        return self.luma_cells**2 + 2 * self.chroma_cells**2


class Shaping:
    """For (N, 3, side, side) `images` from 0 to 255. It is differentiable, budget included.

    Args:
        focus: (N, 1, side, side) a factor on the residual.
    """

    def __init__(
        self, images: torch.Tensor, grain: Grain, budget: Budget, focus: torch.Tensor | None = None
    ) -> None:
        self.images, self.grain, self.budget = images, grain, budget
        mean = _window_mean(images)
        contrast = 1 / (2 * (_window_mean(images**2) - mean**2).clamp(min=0) + SSIM_C2)
        brightness = 1 / (2 * mean**2 + SSIM_C1)
        self._weights = [w[..., ::_SSIM_STRIDE, ::_SSIM_STRIDE] for w in (contrast, brightness)]
        # A pixel costs SSIM in every window that holds it. So the gain is low on the smooth side
        # of an edge too, where a halo would show.
        cost = (contrast + _ENERGY_IN_THE_MEAN * brightness).mean(1, keepdim=True)
        cost = _window_mean(functional.pad(cost, [SSIM_WINDOW - 1] * 4, "replicate"))
        half = partial(functional.adaptive_avg_pool2d, output_size=chroma_side(cost.shape[2]))
        self._gain, self._chroma_gain = cost.rsqrt(), half(cost).rsqrt()
        self._focus = torch.ones_like(cost) if focus is None else focus
        self._chroma_focus = half(self._focus)

    def __call__(self, latents: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """From (N, parameters): the residual's luma plane, its two chroma planes, and its RGB."""
        grain = self.grain
        luma = latents[:, : grain.luma_cells**2].view(len(latents), 1, grain.luma_cells, -1)
        chroma = latents[:, grain.luma_cells**2 :].view(len(latents), 2, grain.chroma_cells, -1)
        luma = _enlarged(luma, self._gain, "bicubic") * (self._gain * self._focus)
        # A coarse cell covers more pixels, so a step of its parameter must count for less.
        chroma = chroma * (grain.chroma_weight * grain.chroma_cells / grain.luma_cells)
        gain = self._chroma_gain * self._chroma_focus
        chroma = _enlarged(chroma, gain, "bicubic") * gain
        peak = _PEAK * (_mean_square(luma) + 2 * _mean_square(chroma)).sqrt()
        luma, chroma = torch.tanh(luma / peak), torch.tanh(chroma / peak)
        rgb = _as_rgb(luma, chroma)
        scale = self._spent(rgb).rsqrt()
        if not grain.magnified:
            return luma * scale, chroma * scale, rgb * scale
        luma = _subdued(luma * scale, self._gain, _MAGNIFIED_PEAKS[0])
        chroma = _subdued(chroma * scale, self._chroma_gain, _MAGNIFIED_PEAKS[1])
        return luma, chroma, _as_rgb(luma, chroma)

    def _spent(self, residual: torch.Tensor) -> torch.Tensor:
        """`Budget.spent` to second order."""
        squares, contrast, brightness = residual**2, *self._weights
        shift = _window_mean(residual, _SSIM_STRIDE) ** 2
        loss = (_window_mean(squares, _SSIM_STRIDE) - shift) * contrast + shift * brightness
        loss = loss.mean((1, 2, 3), keepdim=True) / (1 - self.budget.ssim)
        return loss.maximum(squares.mean((1, 2, 3), keepdim=True) / self.budget.squared_error)


def _as_rgb(luma: torch.Tensor, chroma: torch.Tensor) -> torch.Tensor:
    planes = torch.cat([luma, _enlarged(chroma, luma, "bilinear")], 1)
    return torch.einsum("cp,nphw->nchw", torch.from_numpy(TO_RGB).to(luma), planes)


def _subdued(planes: torch.Tensor, gain: torch.Tensor, most: float) -> torch.Tensor:
    peak = (_PEAK_A_GAIN * (gain - _FLAT_GAIN)).clamp(0.3, most)
    return peak * torch.tanh(planes / peak)


def _window_mean(values: torch.Tensor, stride: int = 1) -> torch.Tensor:
    return functional.avg_pool2d(
        values.contiguous(memory_format=torch.channels_last), SSIM_WINDOW, stride
    )


def _mean_square(values: torch.Tensor) -> torch.Tensor:
    return values.square().mean((1, 2, 3), keepdim=True)


def _enlarged(planes: torch.Tensor, like: torch.Tensor, mode: str) -> torch.Tensor:
    """By two matrices, whose gradient is many times as quick as that of `interpolate`."""
    cells, side = planes.shape[2], like.shape[2]
    unit = torch.eye(cells, device=planes.device)[None, None]
    matrix = functional.interpolate(unit, (side, cells), mode=mode)[0, 0]
    return matrix @ planes @ matrix.T
