"""Every workaround for upstream packages, each with its reason. Applied on import."""

import importlib
import importlib.util
import logging
import os
import pkgutil
import sys
import tempfile
import time
import types
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from ubias_mm import opencv_check  # noqa: F401

# isort: split
import mmengine.config.config
import numpy as np
import torch
from mmengine.device import get_device
from mmengine.dist import barrier, init_dist, is_distributed
from mmengine.logging import HistoryBuffer, MMLogger
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.optim.scheduler import OneCycleParamScheduler
from mmengine.registry import OPTIM_WRAPPERS
from mmengine.runner import Runner

from ubias_mm.datasets.pipelines import packaged_config
from ubias_mm.errors import UbiasError


def _find_packages_without_pkg_resources() -> None:
    """`_base_ = 'mmseg::...'` needs pkg_resources, which setuptools no longer ships."""

    def find(package: str) -> Any:
        return importlib.util.find_spec({"mmsegmentation": "mmseg"}.get(package, package))

    mmengine.config.config.is_installed = lambda package: find(package) is not None
    mmengine.config.config.get_installed_path = lambda package: os.path.dirname(
        find(package).origin
    )


def _find_our_configs() -> None:
    """For `_base_ = 'ubias_mm::...'`. MMEngine's own way would give every entry our scope."""
    usual = mmengine.config.config.Config._get_cfg_path

    def find(path: str, filename: str) -> tuple[str, str | None]:
        package, _, name = path.partition("::")
        return (
            (str(packaged_config(name)), None) if package == "ubias_mm" else usual(path, filename)
        )

    mmengine.config.config.Config._get_cfg_path = staticmethod(find)  # type: ignore[assignment]


def _restore_find_loader() -> None:
    """mmengine and mmcv look for compiled ops with this function, which Python 3.14 removed."""

    def find_loader(name: str) -> Any:
        spec = importlib.util.find_spec(name)
        return spec and spec.loader

    vars(pkgutil).setdefault("find_loader", find_loader)


def _history_statistic(owner: object, name: str) -> Any:
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise ValueError(f"the checkpoint asks for the attribute {name!r}, which is not allowed")
    return getattr(owner, name)


def _allow_mm_checkpoints() -> None:
    """Checkpoints hold MMEngine's log history, which torch's safe loader refuses by default."""
    multiarray = importlib.import_module("numpy._core.multiarray")
    allowed: list[Any] = [HistoryBuffer, np.ndarray, np.dtype]
    allowed += [type(np.dtype(name)) for name in ("float64", "float32", "int64")]
    allowed.append((_history_statistic, "builtins.getattr"))
    for module in ("numpy._core.multiarray", "numpy.core.multiarray"):  # numpy 2 and 1
        for name in ("_reconstruct", "scalar"):
            allowed.append((getattr(multiarray, name), f"{module}.{name}"))
    torch.serialization.add_safe_globals(allowed)


def _keep_one_cycle_checkpoints_loadable() -> None:
    """This scheduler saves a bound method, which no safe loader takes. It rebuilds it anyway."""
    whole_state = OneCycleParamScheduler.state_dict
    OneCycleParamScheduler.state_dict = lambda self: {
        name: value for name, value in whole_state(self).items() if name != "anneal_func"
    }


def _import_mmpretrain() -> None:
    """Its multimodal models fail to import under transformers 5."""
    importlib.import_module("mmpretrain.utils.dependency").WITH_MULTIMODAL = False  # type: ignore[attr-defined]


def _needs_compiled_ops(*args: object, **kwargs: object) -> None:
    raise RuntimeError("This model needs mmcv's compiled ops: install mmcv in place of mmcv-lite.")


def _import_mmseg() -> None:
    """mmseg imports compiled ops that mmcv-lite lacks, though few of its models use them."""
    if importlib.util.find_spec("mmcv._ext") is not None:
        return
    ops = types.ModuleType("mmcv.ops")
    vars(ops).update(
        point_sample=_needs_compiled_ops,
        sigmoid_focal_loss=_needs_compiled_ops,
        CrissCrossAttention=None,
        PSAMask=None,
    )
    sys.modules["mmcv.ops"] = ops
    try:
        importlib.import_module("mmseg.utils")
        importlib.import_module("mmseg.models")
    finally:
        del sys.modules["mmcv.ops"]


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Mixed precision on a CPU, which AmpOptimWrapper refuses."""

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def trains_on_cpu() -> bool:
    """MMEngine picks Apple's MPS, where neither its launchers nor its mixed precision work."""
    return get_device() in ("cpu", "mps")


def amp_wrapper_type() -> str:
    return "CpuAmpOptimWrapper" if trains_on_cpu() else "AmpOptimWrapper"


@contextmanager
def scratch_work_dir() -> Iterator[str]:
    """MMEngine never closes a run's log file, and Windows cannot remove an open one."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield folder
        finally:
            for logger in MMLogger._instance_dict.values():
                for handler in [h for h in logger.handlers if isinstance(h, logging.FileHandler)]:
                    if Path(handler.baseFilename).is_relative_to(folder):
                        logger.removeHandler(handler)
                        handler.close()


@contextmanager
def process_group(launcher: str, devices: bool, **dist_cfg: Any) -> Iterator[None]:
    """MMEngine's launchers always choose a CUDA device, which a CPU run must skip."""
    if is_distributed():
        yield
        return
    # A rank may wait long for the others to finish their share of a large dataset.
    dist_cfg = {"timeout": 7 * 24 * 3600, **dist_cfg}
    try:
        if not devices or trains_on_cpu():
            with mock.patch("torch.cuda.set_device"):
                init_dist(launcher, **{**dist_cfg, "backend": "gloo"})
        elif get_device() == "cuda" and not torch.distributed.is_nccl_available():  # Windows.
            init_dist(launcher, **{**dist_cfg, "backend": "gloo"})
        else:
            init_dist(launcher, **dist_cfg)
    except (KeyError, ValueError) as error:
        raise UbiasError(
            f"--launcher {launcher} does not start ({error!r}). Run the command under torchrun "
            "for pytorch, srun for slurm or mpirun for mpi, or leave the flag out."
        ) from error
    try:
        yield
        # Gloo's threads need the GIL to free finished work, the barrier's included, and abort a
        # process that is exiting by then. They cannot be joined while a model holds the group.
        barrier()
        time.sleep(0.5)
    finally:
        torch.distributed.destroy_process_group()


class PortableRunner(Runner):
    """MMEngine's Runner, made to run distributed on CPUs and to resume safely."""

    def wrap_model(self, model_wrapper_cfg: Any, model: torch.nn.Module) -> Any:
        if not any(parameter.requires_grad for parameter in model.parameters()):
            return model  # DDP refuses a model that has nothing to train.
        if not trains_on_cpu():
            return super().wrap_model(model_wrapper_cfg, model)
        if not self.distributed:
            return revert_sync_batchnorm(model)
        return MMDistributedDataParallel(
            module=revert_sync_batchnorm(model),
            device_ids=None,
            broadcast_buffers=False,
            find_unused_parameters=self.cfg.get("find_unused_parameters", False),
        )

    def use_dataset(self, loop: str, dataset: Any) -> None:
        """A built dataset cannot go through a config, which is copied and dumped to the log."""
        setattr(self, f"_{loop}_dataloader", {**self.cfg[f"{loop}_dataloader"], "dataset": dataset})

    def resume(self, *args: Any, **kwargs: Any) -> None:
        """Forget another folder's best checkpoint, or CheckpointHook would delete it."""
        if trains_on_cpu():
            kwargs.setdefault("map_location", "cpu")
        super().resume(*args, **kwargs)
        info = self.message_hub.runtime_info
        for name in [name for name in info if name.startswith("best_ckpt")]:
            if info[name] and Path(info[name]).resolve().parent != Path(self.work_dir).resolve():
                del info[name]
                info.pop(name.replace("best_ckpt", "best_score"), None)


_find_packages_without_pkg_resources()
_find_our_configs()
_restore_find_loader()
_allow_mm_checkpoints()
_keep_one_cycle_checkpoints_loadable()
with warnings.catch_warnings():
    # Deprecations inside upstream's own modules are nothing that a user can act on.
    warnings.simplefilter("ignore")
    _import_mmpretrain()
    _import_mmseg()
