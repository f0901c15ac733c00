"""The runner behind `ubias fit` and configs/dwn/: survey the data, train a DWN, write a key."""

import copy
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
from ubias_mm.datasets.coverage import read_split_like
from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.layouts import Source, read_source
from ubias_mm.datasets.release import PRIVATE_MARKER, require_outside, warn_if_labels_may_be_hidden
from ubias_mm.datasets.survey import Survey, take_survey
from ubias_mm.engine import dwn_settings, extension, presets, selection
from ubias_mm.engine.clean_reference import CleanReference
from ubias_mm.engine.probe_material import settle_protocol
from ubias_mm.errors import UbiasError, UbiasWarning
from ubias_mm.models import DWN
from ubias_mm.ranks import launched_by, on_first_rank
from ubias_mm.watermark import draws, key_file
from ubias_mm.watermark.assignment import Assignment, group_classes
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import Budget


def source_to_fit(
    data: str | Path, split: str | None, task: str | None, extend: str | Path | Key | None
) -> Source:
    """An extension is read as the old key was, and covers its split unless another is named."""
    if extend:
        return read_split_like(Key.load(extend), data, split)
    return read_source(data, split, task)


@RUNNERS.register_module()
class DWNRunner(PortableRunner):
    """Fills in what a DWN config leaves to the data. The secret never enters the config."""

    survey: Survey
    dataset: FitDataset
    key: Key
    _secret: bytes
    _auxiliary: np.ndarray | None
    _extended: Key | None

    @classmethod
    def from_cfg(cls, cfg: Config, source: Source | None = None) -> "DWNRunner":
        """`source` is the config's data, if the caller has read and described it already."""
        cfg = copy.deepcopy(cfg)
        if not cfg.get("data") or not cfg.get("key"):
            raise UbiasError(
                f"{cfg.filename}: name the dataset and the key to write, as in "
                "--cfg-options data=DATA key=KEY"
            )
        key_file.check_free(Path(cfg.key))
        old = Key.load(cfg.extend) if cfg.get("extend") else None
        if source is None:
            source = source_to_fit(cfg.data, cfg.get("split"), cfg.get("task"), old)
            if is_main_process():  # The log opens only after the survey, which takes long.
                print(source.describe(), flush=True)
        for private in (cfg.key, cfg.work_dir):
            require_outside(private, source.root, "it would be published with the dataset")
        survey = take_survey(source)
        cfg = presets.pick_variant(cfg, survey)
        dwn_settings.use_pretrained(cfg)
        extended = None
        if old:
            extended = extension.carry_over(old, survey)
            extension.rank_only(cfg, old)
        auxiliary = dwn_settings.complete(cfg, survey)
        warn_if_labels_may_be_hidden(survey.source.split)
        if passed_over := ", ".join(f"{n:,} ({why})" for why, n in survey.obstacles.items()):
            warnings.warn(f"Images that stay unmarked: {passed_over}.", UbiasWarning, stacklevel=1)
        _make_private(Path(cfg.work_dir))

        runner: Any = super().from_cfg(cfg)
        runner.survey, runner._auxiliary, runner._extended = survey, auxiliary, extended
        runner.logger.info(f"{source.describe()}\n  Settings: {cfg.filename}")
        return runner

    @property
    def dwn(self) -> DWN:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def train(self) -> Any:
        with launched_by(self.launcher, devices=True):
            self._train_and_write_key()
        return self.model

    def _train_and_write_key(self) -> None:
        self._secret = self._extended.secret if self._extended else on_first_rank(draws.new_secret)
        self.dataset = FitDataset(self.survey.source, **self.cfg.views)
        mean_image = self.dataset.mean_image((self.dataset.crop,) * 2)
        self.dwn.start_from(self._secret, self._auxiliary, mean_image)
        if self.dwn.loss_weights:
            self.use_dataset("train", self.dataset)
            super().train()
        key = self._make_key()
        on_first_rank(lambda: key.save(self.cfg.key))
        self.key = Key.load(self.cfg.key) if key.path is None else key
        self.logger.info(f"Wrote {self.cfg.key}, with the fingerprint {self.key.fingerprint}")

    def _make_key(self) -> Key:
        survey, settings = self.survey, self.cfg.marking
        count = selection.images_to_mark(settings.rate, survey)
        chance = losses = draws.uniform(self._secret, "selection", len(survey.index))
        if "task" in self.dwn.heads and count:
            ranked = selection.rows_to_rank(
                survey, count * (settings.selection == "hardest"), chance
            )
            losses = selection.task_losses(self.dwn, self.dataset, ranked)
        priority = losses if settings.selection == "hardest" else chance
        queues = selection.queues_by_class(survey.index.labels, survey.markable, priority)
        wanted = selection.quotas(queues, count)
        to_mark = np.zeros(len(survey.index), bool)
        for queue, quota in zip(queues, wanted, strict=True):
            to_mark[queue[:quota]] = True
        # Batch norms differ a little between ranks, and so would their exports.
        key = self._extended or on_first_rank(lambda: self._new_key(losses, to_mark))
        selection.select(key, survey.source, queues, wanted)
        return key

    def _new_key(self, losses: np.ndarray, to_mark: np.ndarray) -> Key:
        survey, settings, secret = self.survey, self.cfg.marking, self._secret
        source, num_marks = survey.source, self.dwn.num_marks
        embedder, reference = self.dwn.hider.export(), None
        if source.task == "cls" and "task" in self.dwn.heads:
            reference = CleanReference(self.dwn.heads["task"], self.dataset.overview)
        protocol = settle_protocol(
            self.cfg.probes, num_marks, survey, self.dataset, losses, to_mark, secret, reference
        )
        groups = group_classes(survey.marked_classes, len(source.classes), num_marks)
        if reference and (weight := self.cfg.probes.get("handicap_weight")):
            scores = reference.expected_scores(protocol, embedder, num_marks, groups)
            protocol.handicaps = np.rint(weight * scores).astype(int)
        return Key(
            task=source.task,
            classes=source.classes,
            split=source.split,
            secret=secret,
            label_table=source.label_table,
            assignment=Assignment.draw(secret, groups, num_marks)
            if settings.pairing == "random"
            else Assignment.by_label(groups, num_marks),
            embedder=embedder,
            budget=Budget(settings.psnr, settings.ssim),
            index=copy.deepcopy(survey.index),
            protocol=protocol,
        )


def _make_private(work_dir: Path) -> None:
    """Checkpoints hold the marks, and the marks with the release give the assignment away."""
    work_dir.mkdir(parents=True, exist_ok=True)
    os.chmod(work_dir, 0o700)
    (work_dir / PRIVATE_MARKER).touch()
