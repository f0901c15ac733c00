"""Other platforms, imitated."""

import pkgutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from mmengine.logging import MMLogger
from mmengine.utils.dl_utils import mmcv_full_available

from ubias_mm import compat
from ubias_mm.ranks import launched_by


def test_mmengine_can_look_for_compiled_ops():
    assert mmcv_full_available() is False and pkgutil.find_loader("json")


def test_a_scratch_runs_log_is_closed():
    with compat.scratch_work_dir() as folder:
        logger = MMLogger.get_instance(Path(folder).name, log_file=f"{folder}/run.log")
        stream = logger.handlers[-1].stream
    assert stream.closed and not Path(folder).exists()


@pytest.mark.parametrize(
    ("device", "options", "backend", "gpus"),
    [
        ("cuda", {}, "gloo", 0),
        ("cuda", dict(devices=True), "nccl", 1),
        ("mps", dict(devices=True), "gloo", 0),
    ],
)
def test_only_training_on_cuda_takes_a_gpu(monkeypatch, device, options, backend, gpus):
    start, set_device = Mock(), Mock()
    monkeypatch.setattr("mmengine.device.utils.DEVICE", device)
    monkeypatch.setattr("torch.cuda.set_device", set_device)
    monkeypatch.setattr("torch.multiprocessing.set_start_method", Mock())
    monkeypatch.setattr("torch.distributed.init_process_group", start)
    for name in ("destroy_process_group", "is_nccl_available"):
        monkeypatch.setattr(torch.distributed, name, Mock())
    for name in ("RANK", "LOCAL_RANK"):
        monkeypatch.setenv(name, "0")
    with launched_by("pytorch", **options):
        assert (start.call_args.kwargs["backend"], set_device.call_count) == (backend, gpus)


def test_a_model_trains_on_the_cpu_where_mmengine_picks_mps(monkeypatch):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")
    runner, model = SimpleNamespace(distributed=False), torch.nn.Linear(1, 1)
    assert compat.PortableRunner.wrap_model(runner, None, model).weight.device.type == "cpu"
    assert compat.amp_wrapper_type() == "CpuAmpOptimWrapper"
