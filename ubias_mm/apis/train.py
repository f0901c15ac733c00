"""`train` and `test`: run an mm config. tools/train.py and tools/test.py come here too."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.fileio import dump

from ubias_mm.compat import amp_wrapper_type
from ubias_mm.engine.launch import build_runner, launched
from ubias_mm.errors import UbiasError


def train(
    config: str | Path,
    *,
    work_dir: str | Path | None = None,
    resume: str | Path | None = None,
    amp: bool = False,
    launcher: str = "none",
    cfg_options: Mapping[str, Any] | None = None,
) -> None:
    """Train a classifier, a segmenter or a DWN from a config. A DWN run ends by writing a key.

    Args:
        config: It is run as code, so it must be trusted.
        work_dir: Where logs and checkpoints go.
        resume: A checkpoint to go on from, or "auto" for the latest in the work directory.
        amp: Use mixed precision.
        launcher: "pytorch", "slurm" or "mpi", to train on that launcher's ranks.
        cfg_options: Config entries to override, by their dotted names.
    """
    with launched(config, work_dir, launcher, cfg_options or {}) as cfg:
        if amp:
            cfg.optim_wrapper.type = amp_wrapper_type()
        if resume:
            cfg.resume = True
            cfg.load_from = None if resume == "auto" else str(resume)
        build_runner(cfg).train()


def test(
    config: str | Path,
    checkpoint: str | Path,
    *,
    out: str | Path | None = None,
    work_dir: str | Path | None = None,
    amp: bool = False,
    launcher: str = "none",
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A checkpoint's metrics, with the watermark's if the config has the verification hook.

    Args:
        out: A JSON file for them. `train` explains the rest.
    """
    with launched(config, work_dir, launcher, cfg_options or {}) as cfg:
        if not Path(checkpoint).is_file():
            raise UbiasError(f"{checkpoint}: no such checkpoint. Check the path.")
        cfg.load_from, cfg.resume = str(checkpoint), False
        if amp:
            cfg.test_cfg.fp16 = True
        metrics = build_runner(cfg).test()
        if out and is_main_process():
            dump(metrics, str(out), file_format="json")
    return metrics
