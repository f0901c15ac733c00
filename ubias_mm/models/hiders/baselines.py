"""The methods that the paper compares with. They blend in fixed pictures, and learn nothing."""

import math
from typing import Any

import numpy as np
from mmengine.registry import MODELS
from scipy.special import ndtri

from ubias_mm.errors import UbiasError
from ubias_mm.models.hiders.base import Hider, pictures_to_keep
from ubias_mm.watermark import draws
from ubias_mm.watermark.blends import BlendEmbedder


class BlendHider(Hider):
    relabels = False

    def start_from(self, secret: bytes, auxiliary: np.ndarray | None = None) -> None:
        pictures, opacities = self.blend(secret, auxiliary)
        if self.grey:
            pictures = pictures[..., :1].repeat(3, -1)
        opacities = np.broadcast_to(opacities, pictures[:, 0].shape)
        self.embedder = BlendEmbedder(
            pictures.astype(np.float16), opacities.astype(np.float16), self.grey, self.relabels
        )

    def blend(self, secret: bytes, auxiliary: np.ndarray | None) -> tuple[np.ndarray, Any]:
        """`BlendEmbedder`'s pictures, and what broadcasts to its opacities."""
        raise NotImplementedError

    def noise(self, secret: bytes, side: int) -> np.ndarray:
        """(marks, side, side, 3), uniform in (0, 1)."""
        shape = (self.num_marks, side, side, 3)
        return draws.uniform(secret, "noise", math.prod(shape)).reshape(shape).clip(1e-9)

    def export(self) -> BlendEmbedder:
        return self.embedder


@MODELS.register_module()
class NoisePatchHider(BlendHider):
    """x + `level` n, with one Gaussian patch n for each mark, at a place of its own on a grid."""

    def __init__(self, level: float = 0.01, **common: Any) -> None:
        super().__init__(**common)
        self.level = level

    def blend(self, secret: bytes, auxiliary: np.ndarray | None) -> tuple[np.ndarray, Any]:
        grid = math.ceil(math.sqrt(self.num_marks))
        if grid > self.short_side:
            raise UbiasError(f"{self.num_marks} patches do not fit. Lower model.num_marks.")
        steps = np.arange(self.short_side) * grid // self.short_side
        places = draws.permutation(secret, "places", grid**2)[steps[:, None] * grid + steps]
        inside = places == np.arange(self.num_marks)[:, None, None]
        noise = 255 * self.level * ndtri(self.noise(secret, self.short_side))
        return (noise * inside[..., None])[:, None], 0


@MODELS.register_module()
class OverlayHider(BlendHider):
    """(1 - `opacity`) x + `opacity` z, for an auxiliary picture z."""

    needs_auxiliary = True

    def __init__(self, opacity: float = 0.2, **common: Any) -> None:
        super().__init__(**common)
        self.opacity = opacity

    def blend(self, secret: bytes, auxiliary: np.ndarray | None) -> tuple[np.ndarray, Any]:
        return self.opacity * pictures_to_keep(auxiliary), self.opacity


@MODELS.register_module()
class BadNetsHider(BlendHider):
    """A backdoor: an opaque trigger of 4x4 random colours, low on the right, and a new label.

    Args:
        share: The trigger's side, as a share of the image's.
    """

    relabels = True

    def __init__(self, share: float = 0.25, **common: Any) -> None:
        super().__init__(**common)
        self.share = share

    def blend(self, secret: bytes, auxiliary: np.ndarray | None) -> tuple[np.ndarray, Any]:
        side = round(self.share * self.short_side)
        cells = np.arange(side) * 4 // side
        triggers = 255 * self.noise(secret, 4).round()[:, cells][:, :, cells]
        margins = ((0, 0), (self.short_side - side, 0), (self.short_side - side, 0), (0, 0))
        return np.pad(triggers, margins)[:, None], np.pad(np.ones_like(triggers), margins)


@MODELS.register_module()
class BlendedHider(BlendHider):
    """A backdoor: a picture of noise blended over the whole image, and a new label."""

    relabels = True

    def __init__(self, opacity: float = 0.05, **common: Any) -> None:
        super().__init__(**common)
        self.opacity = opacity

    def blend(self, secret: bytes, auxiliary: np.ndarray | None) -> tuple[np.ndarray, Any]:
        return 255 * self.opacity * self.noise(secret, self.short_side)[:, None], self.opacity
