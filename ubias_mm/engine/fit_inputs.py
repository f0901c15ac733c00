"""What every step of `fit` can read, once the DWN is trained."""

from collections.abc import Callable
from dataclasses import dataclass

from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.survey import Survey
from ubias_mm.engine.settings import FitSettings
from ubias_mm.engine.workbench import Workbench
from ubias_mm.models import DWN, TimmFeatures
from ubias_mm.watermark.key import Key


@dataclass(frozen=True, repr=False)
class FitInputs:
    """No step changes these.

    Attributes:
        pretrained: The backbone that twins are made against, unless the owner does without.
        earlier: The key that is being extended, as `extension.carry_over` gives it.
        tell: Gets the progress.
    """

    survey: Survey
    settings: FitSettings
    dataset: FitDataset
    dwn: DWN
    pretrained: TimmFeatures | None
    secret: bytes
    earlier: Key | None
    workbench: Workbench
    tell: Callable[[str], None]
