"""The runner behind `ubias fit` and configs/dwn/: survey the data, train a DWN, write a key."""

import copy
import math
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS

from ubias_mm.compat import PortableRunner
from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.release import PRIVATE_MARKER, require_outside, warn_if_labels_may_be_hidden
from ubias_mm.datasets.survey import Survey, take_survey
from ubias_mm.engine import selection
from ubias_mm.engine.probe_material import settle_protocol
from ubias_mm.errors import UbiasError, UbiasWarning, listing
from ubias_mm.models import DWN
from ubias_mm.watermark import draws, key_file
from ubias_mm.watermark.assignment import Assignment, group_classes
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import COLOUR_BUDGET, GREY_BUDGET, Budget

_ROUNDING_HEADROOM = 0.97


@RUNNERS.register_module()
class DWNRunner(PortableRunner):
    """Fills in what a DWN config leaves to the data. The secret never enters the config."""

    survey: Survey
    dataset: FitDataset
    key: Key
    _secret: bytes

    @classmethod
    def from_cfg(cls, cfg: Config, survey: Survey | None = None) -> "DWNRunner":
        cfg = copy.deepcopy(cfg)
        if not cfg.get("data") or not cfg.get("key"):
            raise UbiasError(
                f"{cfg.filename}: name the dataset and the key to write, as in "
                "--cfg-options data=DATA key=KEY"
            )
        key_file.check_free(Path(cfg.key))
        survey = survey or take_survey(read_source(cfg.data, cfg.get("split")))
        for private in (cfg.key, cfg.work_dir):
            require_outside(private, survey.source.root, "it would be published with the dataset")
        _complete(cfg, survey)
        warn_if_labels_may_be_hidden(survey.source.split)
        if passed_over := ", ".join(f"{n:,} ({why})" for why, n in survey.obstacles.items()):
            warnings.warn(f"Images that stay unmarked: {passed_over}.", UbiasWarning, stacklevel=1)
        _make_private(Path(cfg.work_dir))

        runner: Any = super().from_cfg(cfg)
        runner.survey, runner._secret = survey, draws.new_secret()
        runner.dwn.hider.start_from(runner._secret)
        return runner

    @property
    def dwn(self) -> DWN:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def train(self) -> Any:
        self.dataset = FitDataset(self.survey.source, **self.cfg.views)
        self.use_dataset("train", self.dataset)
        model = super().train()
        if is_main_process():
            self.key = self._make_key()
            self.key.save(self.cfg.key)
            self.logger.info(f"Wrote {self.cfg.key}, with the fingerprint {self.key.fingerprint}")
        return model

    def _make_key(self) -> Key:
        survey, settings, secret = self.survey, self.cfg.marking, self._secret
        source, index, num_marks = survey.source, survey.index, self.dwn.num_marks
        chance = draws.uniform(secret, "selection", len(index))
        ranked = "task" in self.dwn.heads
        losses = selection.task_losses(self.dwn, self.dataset) if ranked else chance
        priority = losses if settings.selection == "hardest" else chance
        queues = selection.queues_by_class(index.labels, survey.markable, priority)
        wanted = selection.quotas(queues, _images_to_mark(settings.rate, survey))
        to_mark = np.zeros(len(index), bool)
        for queue, count in zip(queues, wanted, strict=True):
            to_mark[queue[:count]] = True
        protocol = settle_protocol(
            self.cfg.probes, num_marks, survey, self.dataset, losses, to_mark, secret
        )

        groups = group_classes(survey.marked_classes, len(source.classes), num_marks)
        key = Key(
            task=source.task,
            classes=source.classes,
            split=source.split,
            secret=secret,
            label_table=source.label_table,
            assignment=Assignment.draw(secret, groups, num_marks)
            if settings.pairing == "random"
            else Assignment.by_label(groups, num_marks),
            embedder=self.dwn.hider.export(),
            budget=Budget(settings.psnr, settings.ssim),
            index=copy.deepcopy(index),
            protocol=protocol,
        )
        selection.select(key, source, queues, wanted)
        return key


def _images_to_mark(rate: float, survey: Survey) -> int:
    return math.floor(rate * len(survey.index) + 1e-6)


def _complete(cfg: Config, survey: Survey) -> None:
    """Replace the config's None values, and tell the model about the data."""
    source, marking = survey.source, cfg.marking
    if cfg.model.task != source.task:
        raise UbiasError(
            f"{cfg.filename} is for the task {cfg.model.task!r}, but {cfg.data} is a "
            f"{source.task!r} dataset. Use a config for that task."
        )
    budget = GREY_BUDGET if survey.grey else COLOUR_BUDGET
    rate = selection.default_rate(source.task, len(source.samples))
    for name, value in dict(rate=rate, psnr=budget.psnr, ssim=budget.ssim).items():
        marking[name] = value if marking.get(name) is None else marking[name]
    _check_settings(cfg, survey)

    cfg.views.reference = min(*survey.shape, cfg.views.reference)
    allowed = Budget(marking.psnr, marking.ssim).squared_error
    cfg.model.num_classes = len(source.classes)
    cfg.model.hider.update(
        amplitude=math.sqrt(allowed * _ROUNDING_HEADROOM / marking.get("marked_area", 1)),
        reference=cfg.views.reference,
        grey=survey.grey,
    )
    if survey.jpeg:
        tables = [list(table) for table in survey.jpeg.tables]
        cfg.model.own_jpeg = dict(qtables=tables, subsampling=max(survey.jpeg.subsampling, 0))


def _check_settings(cfg: Config, survey: Survey) -> None:
    marking = cfg.marking
    rules = {
        "the rate must be above 0 and at most 1, as in 0.1 for 10%": 0 < marking.rate <= 1,
        "the PSNR must be from 10 to 70 dB": 10 <= marking.psnr <= 70,
        "the SSIM must be at least 0 and below 1": 0 <= marking.ssim < 1,
        "the selection must be 'hardest' or 'random'": marking.selection in ("hardest", "random"),
        "the pairing must be 'random' or 'by_label'": marking.pairing in ("random", "by_label"),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise UbiasError(f"Cannot fit a key for {cfg.data}: {'; '.join(broken)}.")
    count, groups = _images_to_mark(marking.rate, survey), len(survey.marked_classes)
    if count < min(groups, cfg.model.num_marks):
        raise UbiasError(
            f"{cfg.data}: a rate of {marking.rate:g} marks {count} of its images, too few for "
            f"{groups} classes. Raise --rate."
        )
    if survey.markable.sum() * 2 < count:
        raise UbiasError(
            f"{cfg.data}: a rate of {marking.rate:g} asks for {count:,} images, but only "
            f"{survey.markable.sum():,} can be marked. Passed over:"
            f"{listing([f'{n:,}: {why}' for why, n in survey.obstacles.items()])}"
            "Convert them to plain 8-bit images without duplicates, or lower --rate."
        )


def _make_private(work_dir: Path) -> None:
    """Checkpoints hold the marks, and the marks with the release give the assignment away."""
    work_dir.mkdir(parents=True, exist_ok=True)
    os.chmod(work_dir, 0o700)
    (work_dir / PRIVATE_MARKER).touch()
