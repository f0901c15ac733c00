"""The entries of a DWN config that steer `fit`, typed. configs/dwn/ explains their values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from typing import Any, get_args

from mmengine.config import Config

from ubias_mm.errors import UbiasError, in_a_line
from ubias_mm.models.observers import Sight
from ubias_mm.watermark.quality import Budget

_ENOUGH_PAIRS = 200
_FEWEST_ALONE = 40  # Even half of them reach the release floor.


@dataclass(frozen=True)
class Auxiliary:
    sets: Sequence[str] | None = None
    classes: int | None = None
    side: int | None = None


@dataclass(frozen=True)
class Marking:
    rate: float
    psnr: float
    ssim: float
    selection: str
    pairing: str
    marked_area: float = 1

    @property
    def budget(self) -> Budget:
        return Budget(self.psnr, self.ssim)


@dataclass(frozen=True)
class Views:
    """`reference` is the short side that images are shrunk to for the DWN."""

    reference: int
    crop: int
    overview: int


@dataclass(frozen=True)
class Disguise:
    saturation: float = 1
    contrast: float = 1
    upside_down: bool = False


@dataclass(frozen=True)
class Probes:
    queries: int
    controls: tuple[int, int]
    mean_image_rounds: int
    amplifications: Sequence[float]
    mosaic: tuple[int, int]
    short_side: int
    carriers: Disguise | None = None
    candidates: int = 1
    opposite_weight: float = 0
    handicap_weight: float = 0


@dataclass(frozen=True)
class TwinSettings:
    least: int
    class_marks: int
    most: int
    candidates: int
    side: int
    detail: float
    colour_detail: float
    colour_weight: float
    ssim_share: float
    steps: int
    smallest_crop: float
    backbone: str
    pretrained: Sight
    task_head: Sight
    queries: int
    leading_queries: int
    amplifications: Sequence[float]
    alone: int = 0
    background_gain: float = 1
    psnr_margin: float = 0

    def margin_for(self, pairs: int) -> float:
        """Fewer pairs must each show more, so they share the energy that enough of them have."""
        shortfall = 10 * math.log10(_ENOUGH_PAIRS / max(pairs, 1))
        return max(0, self.psnr_margin - max(0, shortfall))

    def take_all(self, changed: int) -> bool:
        """Class marks would get too few images to be learned, and twins give a verdict alone."""
        return _FEWEST_ALONE <= changed <= min(self.alone, self.most)


@dataclass(frozen=True)
class FitSettings:
    marking: Marking
    views: Views
    probes: Probes
    auxiliary: Auxiliary = field(default_factory=Auxiliary)
    twins: TwinSettings | None = None

    @classmethod
    def of(cls, cfg: Config) -> FitSettings:
        given = {entry.name: cfg[entry.name] for entry in fields(cls) if entry.name in cfg}
        return _read(cls, given, f"{cfg.filename}: ")


def setting_names(section: Any = FitSettings, prefix: str = "") -> dict[str, set[str]]:
    """The names that each entry takes, by its dotted name."""
    names = {}
    for entry in fields(section):
        if inner := _section_type(entry.type):
            names[prefix + entry.name] = {part.name for part in fields(inner)}
            names |= setting_names(inner, f"{prefix}{entry.name}.")
    return names


def _section_type(annotation: Any) -> Any:
    return next(filter(is_dataclass, (annotation, *get_args(annotation))), None)


def _read[Section](section: type[Section], given: Any, place: str) -> Section:
    entries = {entry.name: entry for entry in fields(section)}  # type: ignore[arg-type]
    if not isinstance(given, Mapping):
        raise UbiasError(f"{place[:-1]} must be a dict. Its names are {in_a_line([*entries], 30)}.")
    if unknown := [name for name in given if name not in entries]:
        raise UbiasError(
            f"{place}{unknown[0]} is no setting. The names there are {in_a_line([*entries], 30)}."
        )
    values = dict(given)
    for name, entry in entries.items():
        if values.get(name) is None:
            if entry.default is entry.default_factory is MISSING:
                raise UbiasError(f"{place}{name} is missing. Give it a value.")
            values.pop(name, None)
        elif inner := _section_type(entry.type):
            values[name] = _read(inner, values[name], f"{place}{name}.")
        elif entry.type in (int, float) and not isinstance(values[name], int | entry.type):
            kind = "whole number" if entry.type is int else "number"
            raise UbiasError(f"{place}{name} is {values[name]!r}. Give a {kind}.")
    return section(**values)
