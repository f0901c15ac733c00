"""`fit`: learn marks for a dataset and write its key."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope

from ubias_mm.datasets.pipelines import load_config, packaged_config
from ubias_mm.datasets.release import require_outside
from ubias_mm.datasets.survey import Survey, take_survey
from ubias_mm.engine.dwn_runner import DWNRunner, source_to_fit
from ubias_mm.engine.training_hooks import hide_log
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import launched_by
from ubias_mm.watermark import key_file
from ubias_mm.watermark.key import Key

PRESETS = (
    "default",
    "tiles",
    "paper",
    "paper-small",
    "noise-patch",
    "overlay",
    "badnets",
    "blended",
)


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
    auxiliary: str | Path | Sequence[str | Path] | None = None,
    auxiliary_classes: int | None = None,
    extend: str | Path | Key | None = None,
    launcher: str = "none",
    cfg_options: Mapping[str, Any] | None = None,
) -> Key:
    """Learn marks, choose the images to mark and write a new key. DATA is only read.

    Args:
        data: A folder per class, an mmpretrain annotation file, a VOC folder, a folder with
            img_dir and ann_dir, or an mm config.
        key: The file to write. It must not exist.
        rate: The share of the split to mark. By default it follows the split's size.
        split: The split to cover, by default the training one.
        preset: One of `PRESETS`.
        config: A DWN config file, in place of a preset.
        psnr: The least PSNR of a marked file, in dB.
        ssim: The least SSIM of a marked file.
        pretrained: A local weights file for the pretrained mark head, if there is one, or "none".
        auxiliary: The sets whose classes are the marks: "fashion-mnist", "mnist" or folders.
        auxiliary_classes: Use only this many of those classes, from the first.
        extend: An earlier release's key. Its marks and images stay, and new images are added.
        launcher: "pytorch", "slurm" or "mpi", to share the work among that launcher's ranks.
        cfg_options: Config entries to override, by their dotted names.

    Example:
        >>> key = fit("data/cifar10", "owner.key", rate=0.1)
    """
    path = Path(key).expanduser()
    if preset and config:
        raise UbiasError("Give a preset or a config, not both.")
    if preset not in (None, *PRESETS):
        raise UbiasError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    if extend and (psnr, ssim, auxiliary, auxiliary_classes) != (None,) * 4:
        raise UbiasError("--extend keeps the marks and their budget. Leave out their settings.")
    key_file.check_free(path)
    with launched_by(launcher), tempfile.TemporaryDirectory() as work_dir:
        source = source_to_fit(data, split, extend)
        require_outside(path, source.root, "it would be published with the dataset")
        survey = take_survey(source)

        cfg = load_config(config or _preset_config(preset or "default", survey, bool(auxiliary)))
        if cfg.get("runner_type") != "DWNRunner":
            raise UbiasError(f"{config}: this is not a DWN config. Start from one in configs/dwn/.")
        sets = [auxiliary] if isinstance(auxiliary, str | Path) else auxiliary
        given = {
            "marking.rate": rate,
            "marking.psnr": psnr,
            "marking.ssim": ssim,
            "auxiliary.sets": sets and list(map(str, sets)),
            "auxiliary.classes": auxiliary_classes,
            "extend": extend and str(extend.path if isinstance(extend, Key) else extend),
        }
        cfg.merge_from_dict(dict(cfg_options or {}))
        cfg.merge_from_dict({name: value for name, value in given.items() if value is not None})
        cfg.merge_from_dict(dict(data=str(data), split=split, key=str(path), work_dir=work_dir))
        cfg.launcher = launcher
        _use_pretrained(cfg, pretrained)
        hide_log(cfg, "Learning the marks")
        with DefaultScope.overwrite_default_scope("mmengine"):
            runner = DWNRunner.from_cfg(cfg, survey)
            runner.train()
    return runner.key


def _preset_config(preset: str, survey: Survey, auxiliary: bool) -> Path:
    task = survey.source.task
    if preset in ("default", "tiles"):
        # Fringes cannot hold a picture, and on grey photos they are untried.
        needs_tiles = preset == "tiles" or auxiliary or (survey.grey and survey.photos)
        preset = "tiles" if needs_tiles and task == "cls" else "default"
    for suffix in ("_photos" if survey.photos else "_grey" * survey.grey, ""):
        if (path := packaged_config(f"dwn/{preset}_{task}{suffix}.py")).exists():
            return path
    raise UbiasError(f"The preset {preset!r} is for classification only. Choose another.")


def _use_pretrained(cfg: Config, pretrained: str | Path | None) -> None:
    if pretrained == "none":
        cfg.model.loss_weights.pretrained_mark = 0
    elif pretrained and cfg.model.get("pretrained_mark_head"):
        cfg.model.pretrained_mark_head.backbone.weights = str(pretrained)
