"""Hiders: the part of the DWN that turns an image and a mark into a residual."""

from ubias_mm.models.hiders.base import Hider
from ubias_mm.models.hiders.baselines import (
    BadNetsHider,
    BlendedHider,
    NoisePatchHider,
    OverlayHider,
)
from ubias_mm.models.hiders.fringes import FringeHider
from ubias_mm.models.hiders.tiles import TileHider
from ubias_mm.models.hiders.unet import UNetHider, UNetRevealer

__all__ = [
    "BadNetsHider",
    "BlendedHider",
    "FringeHider",
    "Hider",
    "NoisePatchHider",
    "OverlayHider",
    "TileHider",
    "UNetHider",
    "UNetRevealer",
]
