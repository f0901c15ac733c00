"""What tools/train.py and tools/test.py share: their flags, their config and their runner."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ubias_mm.compat import PortableRunner
from ubias_mm.datasets.pipelines import check_pipeline_is_used, load_config
from ubias_mm.engine import presets
from ubias_mm.engine.cfg_options import check_options, merge_options
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import launched_by


class _MoreOptions(DictAction):
    """MMEngine's action forgets an earlier --cfg-options."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier = namespace.cfg_options
        if not all("=" in value for value in values):
            raise argparse.ArgumentError(self, "expected NAME=VALUE")
        super().__call__(parser, namespace, values, option_string)
        namespace.cfg_options = earlier | namespace.cfg_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="an MMEngine config file")
    parser.add_argument("--work-dir", help="where logs and checkpoints go")
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_MoreOptions,
        default={},
        help="override config entries, as in train_cfg.max_epochs=5",
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0)


def build_runner(cfg: Config) -> Runner:
    check_pipeline_is_used(cfg)
    return RUNNERS.build(cfg) if "runner_type" in cfg else PortableRunner.from_cfg(cfg)


@contextmanager
def launched(args: argparse.Namespace) -> Iterator[Config]:
    """The config that the flags describe. Bad input inside the block exits with code 2."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    try:
        cfg = load_config(args.config)
        if cfg.get("runner_type") == "DWNRunner":
            presets.override(cfg, args.cfg_options)
        else:
            check_options(cfg, args.cfg_options)
            merge_options(cfg, args.cfg_options)
        cfg.launcher = args.launcher
        default_work_dir = cfg.get("work_dir") or f"work_dirs/{Path(args.config).stem}"
        cfg.work_dir = args.work_dir or default_work_dir
        dist_cfg = cfg.get("env_cfg", {}).get("dist_cfg", {})
        with launched_by(args.launcher, devices=True, **dist_cfg):
            yield cfg
    except UbiasError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
