"""`fit`: learn marks for a dataset and write its key."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.registry import DefaultScope

from ubias_mm.compat import scratch_work_dir
from ubias_mm.datasets.pipelines import load_config
from ubias_mm.datasets.release import require_outside
from ubias_mm.engine.dwn_runner import DWNRunner, source_to_fit
from ubias_mm.engine.presets import PRESETS, override, preset_config
from ubias_mm.engine.training_hooks import hide_log
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import launched_by, on_first_rank
from ubias_mm.watermark import key_file
from ubias_mm.watermark.key import Key


def fit(
    data: str | Path,
    key: str | Path,
    *,
    rate: float | None = None,
    split: str | None = None,
    task: str | None = None,
    image_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    mask_column: str | None = None,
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
    tell: Callable[[str], None] = lambda _: None,
) -> Key:
    """Make marks and twins, choose the images to change and write a new key. DATA is only read.

    After a kill, the same call goes on from the twins that were finished.

    Args:
        data: The dataset's folder, its table of labels, or an mm config. See docs/datasets.md.
        key: The file to write. It must not exist.
        rate: The share of the split to change. By default it follows the split's size.
        split: The split to cover, by default the training one.
        task: "cls", "multilabel" or "seg", for a layout that is refused as ambiguous.
        image_column: With `label_column` and `mask_column`: those of a table or of parquet shards,
            where they are not plain. Several label columns are a class each.
        preset: One of `PRESETS`.
        config: A DWN config file, in place of a preset.
        psnr: The least PSNR of a marked file, in dB.
        ssim: The least SSIM of a marked file.
        pretrained: A local copy of the pretrained ResNet-18's weights, or "none" to do without.
            That makes a key that is weaker against fine-tuned suspects.
        auxiliary: The sets whose classes are the marks: "fashion-mnist", "mnist" or folders.
        auxiliary_classes: Use only this many of those classes, from the first.
        extend: An earlier release's key. Its marks and images stay, and new images are added.
        launcher: "pytorch", "slurm" or "mpi", to share the work among that launcher's ranks.
        cfg_options: Config entries to override, by their dotted names.
        tell: Gets the task, split, classes and counts that were understood, before the long work,
            and then its progress.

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
    with launched_by(launcher, devices=True), scratch_work_dir() as work_dir:
        columns = dict(image=image_column, labels=label_column, mask=mask_column)
        source = source_to_fit(data, split, task, columns, extend)
        require_outside(path, source.root, "it would be published with the dataset")
        on_first_rank(lambda: tell(source.describe()))

        cfg = load_config(config or preset_config(preset or "default", source.task))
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
            "task": task,
            "pretrained": pretrained and str(pretrained),
        }
        override(cfg, cfg_options or {})
        cfg.merge_from_dict({name: value for name, value in given.items() if value is not None})
        cfg.merge_from_dict(dict(data=str(data), split=split, key=str(path), work_dir=work_dir))
        cfg.launcher = launcher
        hide_log(cfg, "Learning the marks")
        with DefaultScope.overwrite_default_scope("mmengine"):
            runner = DWNRunner.from_cfg(cfg, source)
            runner.tell = tell
            runner.train()
    return runner.key
