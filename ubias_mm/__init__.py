"""Invisible changes that prove a model trained on your image dataset, and on whose copy.

Importing the package registers its transforms, hooks, metrics and models with MMEngine.
"""

from ubias_mm import compat  # noqa: F401  (It must run before mmseg and mmpretrain load.)

# isort: split
from ubias_mm.apis.demo import demo
from ubias_mm.apis.fit import fit
from ubias_mm.apis.info import KeyInfo, info
from ubias_mm.apis.mark import MarkResult, mark
from ubias_mm.apis.probes import probes
from ubias_mm.apis.rehearse import Rehearsal, rehearse
from ubias_mm.apis.trace import Trace, trace
from ubias_mm.apis.train import test, train
from ubias_mm.apis.verify import verify
from ubias_mm.datasets.augmentation import RandomGridCrop, RandomNearestAffine
from ubias_mm.datasets.marked_dataset import MarkedDataset
from ubias_mm.datasets.transforms import EmbedSegWatermark, EmbedWatermark
from ubias_mm.engine.verification_hook import WatermarkVerificationHook
from ubias_mm.errors import UbiasError, UbiasWarning
from ubias_mm.evaluation.marked_test_set import MarkedTestSet, WatermarkEffect
from ubias_mm.evaluation.metrics import WatermarkAccuracy, WatermarkPixelAccuracy
from ubias_mm.evaluation.probe_dataset import ProbeDataset
from ubias_mm.evaluation.suspects import Endpoint
from ubias_mm.evaluation.verdict import Verdict
from ubias_mm.models import DWN
from ubias_mm.watermark.key import Key

__all__ = [
    "DWN",
    "EmbedSegWatermark",
    "EmbedWatermark",
    "Endpoint",
    "Key",
    "KeyInfo",
    "MarkResult",
    "MarkedDataset",
    "MarkedTestSet",
    "ProbeDataset",
    "RandomGridCrop",
    "RandomNearestAffine",
    "Rehearsal",
    "Trace",
    "UbiasError",
    "UbiasWarning",
    "Verdict",
    "WatermarkAccuracy",
    "WatermarkEffect",
    "WatermarkPixelAccuracy",
    "WatermarkVerificationHook",
    "demo",
    "fit",
    "info",
    "mark",
    "probes",
    "rehearse",
    "test",
    "trace",
    "train",
    "verify",
]
