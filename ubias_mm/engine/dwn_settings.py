"""Completing a DWN config from what the survey found, and checking it."""

import math

import numpy as np
from mmengine.config import Config
from mmengine.registry import MODELS

from ubias_mm.datasets.auxiliary import load_auxiliary
from ubias_mm.datasets.survey import Survey
from ubias_mm.engine import selection
from ubias_mm.engine.settings import FitSettings
from ubias_mm.errors import UbiasError, listing
from ubias_mm.models import TimmFeatures
from ubias_mm.watermark.assignment import pool_size
from ubias_mm.watermark.quality import COLOUR_BUDGET, GREY_BUDGET, Budget

_ROUNDING_HEADROOM = 0.97


def complete(cfg: Config, survey: Survey) -> np.ndarray | None:
    """Replace the config's None values, and tell the model about the data.

    Returns:
        The auxiliary pictures, if the config names a set.
    """
    source, marking = survey.source, cfg.marking
    if cfg.model.task != source.task:
        raise UbiasError(
            f"{cfg.filename} is for the task {cfg.model.task!r}, but {cfg.data} is a "
            f"{source.task!r} dataset. Use a config for that task."
        )
    budget = GREY_BUDGET if survey.grey else COLOUR_BUDGET
    least = (cfg.get("twins") or {}).get("least")
    rate = selection.default_rate(
        source.task, len(source.samples), least if isinstance(least, int) else 0
    )
    for name, value in dict(rate=rate, psnr=budget.psnr, ssim=budget.ssim).items():
        marking[name] = value if marking.get(name) is None else marking[name]
    _check_marking(cfg, survey)

    cfg.views.reference = min(*survey.shape, cfg.views.reference)
    cfg.model.num_classes = len(source.classes)
    cfg.model.num_marks = cfg.model.num_marks or pool_size(len(survey.marked_classes))
    if not cfg.model.hider:
        return None
    allowed = Budget(marking.psnr, marking.ssim).squared_error
    cfg.model.hider.update(
        amplitude=math.sqrt(allowed * _ROUNDING_HEADROOM / marking.get("marked_area", 1)),
        short_side=cfg.views.reference,
        grey=survey.grey,
        mean_colour=survey.mean_colour,
    )
    if survey.jpeg and cfg.model.get("own_jpeg", True):
        tables = [list(table) for table in survey.jpeg.tables]
        cfg.model.own_jpeg = dict(qtables=tables, subsampling=survey.jpeg.subsampling)
    auxiliary = _auxiliary(cfg)
    count, classes = selection.images_to_mark(marking.rate, survey), len(survey.marked_classes)
    if (twins := FitSettings.of(cfg).twins) and (source.multilabel or twins.take_all(count)):
        cfg.model.loss_weights = dict.fromkeys(cfg.model.loss_weights, 0) | dict(task=1)
        if source.task == "seg":
            selection.prefer_objects(survey, count)
    elif count < min(classes, cfg.model.num_marks):
        raise UbiasError(
            f"{cfg.data}: a rate of {marking.rate:g} marks {count} of its images, too few for "
            f"{classes} classes. Raise --rate."
        )
    return auxiliary


def use_pretrained(cfg: Config) -> None:
    pretrained = cfg.get("pretrained")
    if pretrained == "none":
        cfg.model.loss_weights.pretrained_mark = 0
    elif pretrained and cfg.model.get("pretrained_mark_head"):
        cfg.model.pretrained_mark_head.backbone.weights = pretrained


def load_pretrained(settings: FitSettings, task: str, weights: str | None) -> TimmFeatures | None:
    """The backbone that twins are made against. It is loaded early, since that can fail."""
    if not settings.twins or weights == "none":
        return None
    # Only a classifier reads the last stage.
    stages = range(5 if task == "cls" else max(settings.twins.pretrained.stages) + 1)
    return TimmFeatures(settings.twins.backbone, out_indices=stages, weights=weights or True)


def _auxiliary(cfg: Config) -> np.ndarray | None:
    settings, hider = cfg.auxiliary, MODELS.get(cfg.model.hider.type)
    if not settings.sets:
        if getattr(hider, "needs_auxiliary", False) or settings.classes:
            raise UbiasError(f"{cfg.filename}: there is no auxiliary set. Give --auxiliary.")
        return None
    side = settings.side or min(cfg.views.crop, cfg.views.reference)
    pictures = load_auxiliary(settings.sets, settings.classes, side)
    cfg.model.num_marks = len(pictures)
    return pictures


def _check_marking(cfg: Config, survey: Survey) -> None:
    settings = FitSettings.of(cfg)
    marking = settings.marking
    rules = {
        "the rate must be above 0 and at most 1, as in 0.1 for 10%": 0 < marking.rate <= 1,
        "the PSNR must be from 0 to 70 dB": 0 <= marking.psnr <= 70,
        "the SSIM must be at least 0 and below 1": 0 <= marking.ssim < 1,
        "the selection must be 'hardest' or 'random'": marking.selection in ("hardest", "random"),
        "the pairing must be 'random' or 'by_label'": marking.pairing in ("random", "by_label"),
    }
    if survey.source.multilabel:
        rules["several labels to an image need twins, as in the default preset"] = bool(
            settings.twins
        )
    if twins := settings.twins:
        rules |= {
            "twins.ssim_share must be above 0 and at most 1": 0 < twins.ssim_share <= 1,
            "twins need a step, an amplification, and two queries for each of twins.most": (
                twins.steps > 0
                and 0 < 2 * twins.most <= twins.queries
                and bool(twins.amplifications)
            ),
        }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise UbiasError(f"Cannot fit a key for {cfg.data}: {'; '.join(broken)}.")
    count = selection.images_to_mark(marking.rate, survey)
    if survey.markable.sum() * 2 < count:
        raise UbiasError(
            f"{cfg.data}: a rate of {marking.rate:g} asks for {count:,} images, but only "
            f"{survey.markable.sum():,} can be marked. Passed over:"
            f"{listing([f'{n:,}: {why}' for why, n in survey.obstacles.items()])}"
            "Convert them to plain grey or RGB images without duplicates, or lower --rate."
        )
