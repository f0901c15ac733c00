"""The default hider for classification."""

import math
from typing import Any

import numpy as np
from mmengine.registry import MODELS
from scipy.special import eval_hermitenorm

from ubias_mm.errors import UbiasError
from ubias_mm.models.hiders.base import GREEN_MAGENTA, RED_BLUE, Hider
from ubias_mm.watermark import draws
from ubias_mm.watermark.fringes import FringeEmbedder

# A Gaussian's derivatives across and down. Each is even across, so a horizontal flip keeps it.
_ORDERS = ((0, 1), (0, 2), (2, 0), (2, 1), (2, 2), (0, 3), (4, 0), (2, 3), (0, 4), (4, 1))
_JITTER = 0.05


@MODELS.register_module()
class FringeHider(Hider):
    """A pool of edge and ridge detectors in green-magenta, where photos vary least.

    A pattern that is independent of the image changes a first-layer filter's energy only by its
    own square, which a suspect is slow to find. One that follows the image's edges changes it in
    proportion. Marks come in pairs of opposite sign, so that two classes teach each feature.
    They are not trained: a mark head does not improve on these shapes.

    Args:
        scale: The detectors' standard deviation, in pixels at the working size. Fine ones are
            learned soonest, and coarse ones outlive JPEG and resizing.
        masking_contrast: See `FringeEmbedder`.
        fine_scale: In place of `scale` for marks past the tenth. At one scale those resemble the
            first ten, so a suspect that has learned a mark gives its class to decoys too.
    """

    def __init__(
        self,
        scale: float,
        masking_contrast: int = 0,
        fine_scale: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.scales = np.repeat([scale, fine_scale or scale], len(_ORDERS) // 2)
        self.masking_contrast = masking_contrast

    def start_from(self, secret: bytes, auxiliary: np.ndarray | None = None) -> None:
        if auxiliary is not None or (self.grey and self.num_marks > 2 * len(_ORDERS)):
            raise UbiasError(
                f"FringeHider takes no auxiliary set, and has {2 * len(_ORDERS)} grey marks at "
                "most. Use configs/dwn/tiles_cls.py."
            )
        pairs, signs = np.divmod(np.arange(self.num_marks), 2)
        turns, shapes = np.divmod(pairs, len(_ORDERS))
        hue, *stretches = _JITTER * (2 * draws.uniform(secret, "fringes", 1 + len(_ORDERS)) - 1)
        angles = (np.pi * turns / (turns.max() + 1) + hue)[:, None]
        colours = np.cos(angles) * GREEN_MAGENTA + np.sin(angles) * RED_BLUE
        if self.grey:
            colours[:] = 1
        colours *= (1 - 2 * signs[:, None]) / np.square(colours).mean(1)[:, None] ** 0.5
        reach = math.ceil(3 * self.scales.max())
        profiles = [
            [_profile(order, scale * (1 + stretch), reach) for order in orders]
            for orders, scale, stretch in zip(_ORDERS, self.scales, stretches, strict=True)
        ]
        self.embedder = FringeEmbedder(
            np.array(profiles, np.float32)[shapes],
            colours.astype(np.float32),
            self.short_side,
            self.masking_contrast,
            self.amplitude,
        )

    def export(self) -> FringeEmbedder:
        return self.embedder


def _profile(order: int, scale: float, reach: int) -> np.ndarray:
    places = np.arange(-reach, reach + 1) / scale
    bell = np.exp(-(places**2) / 2)
    profile = eval_hermitenorm(order, places) * bell
    if order:
        profile -= bell * profile.sum() / bell.sum()
    return profile / np.linalg.norm(profile)
