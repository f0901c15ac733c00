"""`fit`: learn marks for a dataset and write its key."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope

from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.pipelines import load_config, packaged_config
from ubias_mm.datasets.release import require_outside
from ubias_mm.datasets.survey import Survey, take_survey
from ubias_mm.engine.dwn_runner import DWNRunner
from ubias_mm.engine.training_hooks import hide_log
from ubias_mm.errors import UbiasError
from ubias_mm.watermark import key_file
from ubias_mm.watermark.key import Key

PRESETS = ("default",)


def fit(
    data: str | Path,
    key: str | Path,
    *,
    rate: float | None = None,
    split: str | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    psnr: float | None = None,
    ssim: float | None = None,
    pretrained: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Key:
    """Learn marks, choose the images to mark and write a new key. DATA is only read.

    Args:
        data: A folder per class, an mmpretrain annotation file, a VOC folder, a folder with
            img_dir and ann_dir, or an mm config.
        key: The file to write. It must not exist.
        rate: The share of the split to mark. By default it follows the split's size.
        split: The split to cover, by default the training one.
        preset: The name of a packaged DWN config.
        config: A DWN config file, in place of a preset.
        psnr: The least PSNR of a marked file, in dB.
        ssim: The least SSIM of a marked file.
        pretrained: For photos, a local weights file for the pretrained mark head, or "none".
        cfg_options: Config entries to override, by their dotted names.

    Example:
        >>> key = fit("data/cifar10", "owner.key", rate=0.1)
    """
    path = Path(key).expanduser()
    if preset and config:
        raise UbiasError("Give a preset or a config, not both.")
    if preset not in (None, *PRESETS):
        raise UbiasError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    key_file.check_free(path)
    source = read_source(data, split)
    require_outside(path, source.root, "it would be published with the dataset")
    survey = take_survey(source)

    cfg = load_config(config or _preset_config(preset or "default", survey))
    if cfg.get("runner_type") != "DWNRunner":
        raise UbiasError(f"{config}: this is not a DWN config. Start from one in configs/dwn/.")
    cfg.merge_from_dict(dict(cfg_options or {}))
    given = dict(rate=rate, psnr=psnr, ssim=ssim)
    cfg.marking.update({name: value for name, value in given.items() if value is not None})
    _use_pretrained(cfg, pretrained)
    hide_log(cfg, "Learning the marks")
    with (
        tempfile.TemporaryDirectory() as work_dir,
        DefaultScope.overwrite_default_scope("mmengine"),
    ):
        cfg.merge_from_dict(dict(data=str(data), split=split, key=str(path), work_dir=work_dir))
        runner = DWNRunner.from_cfg(cfg, survey)
        runner.train()
    return runner.key


def _preset_config(preset: str, survey: Survey) -> Path:
    return packaged_config(f"dwn/{preset}_{survey.source.task}{'_photos' * survey.photos}.py")


def _use_pretrained(cfg: Config, pretrained: str | Path | None) -> None:
    if pretrained == "none":
        cfg.model.loss_weights.pretrained_mark = 0
    elif pretrained and cfg.model.get("pretrained_mark_head"):
        cfg.model.pretrained_mark_head.backbone.weights = str(pretrained)
