"""The DWN and its registered parts."""

from ubias_mm.models.backbones import PlainCNN, TimmFeatures
from ubias_mm.models.distortions import RandomJPEG, RandomWarp
from ubias_mm.models.dwn import DWN
from ubias_mm.models.heads import AutoencoderHead, ClassifierHead, FrozenBackboneHead
from ubias_mm.models.hiders import TileHider

__all__ = [
    "DWN",
    "AutoencoderHead",
    "ClassifierHead",
    "FrozenBackboneHead",
    "PlainCNN",
    "RandomJPEG",
    "RandomWarp",
    "TileHider",
    "TimmFeatures",
]
