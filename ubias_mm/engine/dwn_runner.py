"""The runner behind `ubias fit` and configs/dwn/: survey the data, train a DWN, write a key."""

import copy
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS

from ubias_mm.compat import PortableRunner
from ubias_mm.datasets import ledger
from ubias_mm.datasets.coverage import read_split_like
from ubias_mm.datasets.fit_dataset import FitDataset
from ubias_mm.datasets.layouts import Source, read_source
from ubias_mm.datasets.release import make_private, require_outside, warn_if_labels_may_be_hidden
from ubias_mm.datasets.survey import Survey, take_survey
from ubias_mm.engine import dwn_settings, extension, presets
from ubias_mm.engine.fit_inputs import FitInputs
from ubias_mm.engine.key_making import make_key
from ubias_mm.engine.settings import FitSettings
from ubias_mm.engine.workbench import Workbench
from ubias_mm.errors import UbiasError, UbiasWarning
from ubias_mm.models import DWN, TimmFeatures
from ubias_mm.ranks import launched_by, on_first_rank
from ubias_mm.watermark import draws, key_file
from ubias_mm.watermark.columns import Columns
from ubias_mm.watermark.key import Key


def source_to_fit(
    data: str | Path,
    split: str | None,
    task: str | None,
    columns: Mapping[str, Any],
    extend: str | Path | Key | None,
) -> Source:
    """An extension is read as the old key was, and covers its split unless another is named."""
    if extend:
        return read_split_like(Key.load(extend), data, split)
    labels = columns.get("labels") or ()
    labels = [labels] if isinstance(labels, str) else list(map(str, labels))
    chosen = Columns(columns.get("image"), labels, columns.get("mask"))
    return read_source(data, split, task, columns=chosen)


@RUNNERS.register_module()
class DWNRunner(PortableRunner):
    """Fills in what a DWN config leaves to the data. The secret never enters the config."""

    survey: Survey
    settings: FitSettings
    key: Key
    tell: Callable[[str], None]
    _pretrained: TimmFeatures | None
    _auxiliary: np.ndarray | None
    _extended: Key | None
    _licensees: dict[str, str]

    @classmethod
    def from_cfg(cls, cfg: Config, source: Source | None = None) -> DWNRunner:
        """`source` is the config's data, if the caller has read and described it already."""
        cfg = copy.deepcopy(cfg)
        if not cfg.get("data") or not cfg.get("key"):
            raise UbiasError(
                f"{cfg.filename}: name the dataset and the key to write, as in "
                "--cfg-options data=DATA key=KEY"
            )
        key_file.check_free(Path(cfg.key))
        old = Key.load(cfg.extend) if cfg.get("extend") else None
        licensees = ledger.read(old) if old else {}
        if source is None:
            source = source_to_fit(
                cfg.data, cfg.get("split"), cfg.get("task"), cfg.get("columns", {}), old
            )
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
        settings = FitSettings.of(cfg)
        pretrained = dwn_settings.load_pretrained(settings, source.task, cfg.get("pretrained"))
        warn_if_labels_may_be_hidden(survey.source.split)
        if passed_over := ", ".join(f"{n:,} ({why})" for why, n in survey.obstacles.items()):
            warnings.warn(f"Images that stay unmarked: {passed_over}.", UbiasWarning, stacklevel=1)
        make_private(Path(cfg.work_dir))

        runner: Any = super().from_cfg(cfg)
        runner.survey, runner._auxiliary, runner._extended = survey, auxiliary, extended
        runner.settings, runner._pretrained, runner.tell = settings, pretrained, runner.logger.info
        runner._licensees = licensees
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
        secret = self._extended.secret if self._extended else on_first_rank(draws.new_secret)
        views = self.settings.views
        dataset = FitDataset(self.survey.source, views.reference, views.crop, views.overview)
        self.dwn.start_from(secret, self._auxiliary, dataset.mean_image((dataset.crop,) * 2))
        if self.dwn.loss_weights:
            self.use_dataset("train", dataset)
            super().train()
        workbench = Workbench(Path(self.cfg.key), self._job())
        inputs = FitInputs(
            survey=self.survey,
            settings=self.settings,
            dataset=dataset,
            dwn=self.dwn,
            pretrained=self._pretrained,
            secret=secret,
            earlier=self._extended,
            workbench=workbench,
            tell=lambda text: on_first_rank(lambda: self.tell(text)),
        )
        try:
            key = make_key(inputs)
        except UbiasError as error:
            if not error.__cause__:  # A refusal. Memory or disk space may be back next time.
                workbench.clear()
            raise
        on_first_rank(lambda: key.save(self.cfg.key))
        if self._licensees:  # They keep their coins, so the new key must test them too.
            on_first_rank(lambda: ledger.record(key, self._licensees.items()))
        workbench.clear()
        self.key = Key.load(self.cfg.key)
        self.logger.info(f"Wrote {self.cfg.key}, with the fingerprint {self.key.fingerprint}")

    def _job(self) -> bytes:
        index, cfg = self.survey.index, self.cfg
        earlier = self._extended and self._extended.index.released_digests.tobytes()
        settings = repr((self.settings, cfg.model, cfg.train_cfg, cfg.get("pretrained"), earlier))
        images = (index.file_digests, index.labels, self.survey.markable)
        return settings.encode() + b"".join(array.tobytes() for array in images)
