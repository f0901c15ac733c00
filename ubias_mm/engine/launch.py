"""What `train` and `test` share: their config and their runner."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ubias_mm.compat import PortableRunner
from ubias_mm.datasets.pipelines import check_pipeline_is_used, load_config
from ubias_mm.engine import presets
from ubias_mm.engine.cfg_options import check_options, merge_options
from ubias_mm.ranks import launched_by


def build_runner(cfg: Config) -> Runner:
    check_pipeline_is_used(cfg)
    return RUNNERS.build(cfg) if "runner_type" in cfg else PortableRunner.from_cfg(cfg)


@contextmanager
def launched(
    config: str | Path, work_dir: str | Path | None, launcher: str, options: Mapping[str, Any]
) -> Iterator[Config]:
    """The config with its options, inside the launcher's process group."""
    cfg = load_config(config)
    if cfg.get("runner_type") == "DWNRunner":
        presets.override(cfg, options)
    else:
        check_options(cfg, options)
        merge_options(cfg, options)
    cfg.launcher = launcher
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or f"work_dirs/{Path(config).stem}")
    with launched_by(launcher, devices=True, **cfg.get("env_cfg", {}).get("dist_cfg", {})):
        yield cfg
