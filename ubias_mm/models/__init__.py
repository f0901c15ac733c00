"""The DWN and its registered parts."""

from ubias_mm.models.backbones import PlainCNN, TimmFeatures
from ubias_mm.models.distortions import RandomJPEG, RandomWarp
from ubias_mm.models.dwn import DWN
from ubias_mm.models.heads import AutoencoderHead, ClassifierHead, FrozenBackboneHead
from ubias_mm.models.hiders import (
    BadNetsHider,
    BlendedHider,
    FringeHider,
    NoisePatchHider,
    OverlayHider,
    TileHider,
    UNetHider,
    UNetRevealer,
)

__all__ = [
    "DWN",
    "AutoencoderHead",
    "BadNetsHider",
    "BlendedHider",
    "ClassifierHead",
    "FringeHider",
    "FrozenBackboneHead",
    "NoisePatchHider",
    "OverlayHider",
    "PlainCNN",
    "RandomJPEG",
    "RandomWarp",
    "TileHider",
    "TimmFeatures",
    "UNetHider",
    "UNetRevealer",
]
