"""What tools/train.py and tools/test.py share: their flags, their config and their runner."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmengine.config import Config, DictAction
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ubias_mm.compat import PortableRunner
from ubias_mm.datasets.pipelines import check_pipeline_is_used, load_config
from ubias_mm.errors import UbiasError
from ubias_mm.ranks import launched_by


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("config", help="an MMEngine config file")
    parser.add_argument("--work-dir", help="where logs and checkpoints go")
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=DictAction,
        default={},
        help="override config entries, as in train_cfg.max_epochs=5",
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0)
    return parser


def build_runner(cfg: Config) -> Runner:
    check_pipeline_is_used(cfg)
    return RUNNERS.build(cfg) if "runner_type" in cfg else PortableRunner.from_cfg(cfg)


@contextmanager
def launched(args: argparse.Namespace) -> Iterator[Config]:
    """The config that the flags describe. Bad input inside the block exits with code 2."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    try:
        cfg = load_config(args.config)
        cfg.merge_from_dict(args.cfg_options)
        cfg.launcher = args.launcher
        default_work_dir = cfg.get("work_dir") or f"work_dirs/{Path(args.config).stem}"
        cfg.work_dir = args.work_dir or default_work_dir
        with launched_by(args.launcher, **cfg.get("env_cfg", {}).get("dist_cfg", {})):
            yield cfg
    except UbiasError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
