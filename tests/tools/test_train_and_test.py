import json
import stat
import sys

import pytest

import ubias_cli
from tests.configs import stock_cifar_config
from tests.support import ROOT, free_port, run, snapshot
from ubias_mm import Key


def two_processes(config, *flags):
    script = ROOT / "tools/dist_train.sh"
    return run("bash", script, config, 2, *flags, PYTHON=sys.executable, PORT=free_port())


@pytest.fixture(scope="module")
def first_epoch(shapes, key, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    config = stock_cifar_config(folder, shapes, key)
    options = ["--cfg-options", "default_hooks.checkpoint.save_best=auto", "randomness.seed=0"]
    log = run("tools/train.py", config, "--work-dir", folder / "work", "--amp", *options).stdout
    return config, folder / "work", log


def test_a_stock_config_marks_and_logs_all_metrics_together(first_epoch, key):
    _, work, log = first_epoch
    assert "The key marks 30 of the 120 training images." in log
    names = ("accuracy/top1:", "watermark/mAcc:", "watermark/evidence:")
    assert any(all(name in line for name in names) for line in log.splitlines())
    for path in (path for path in work.rglob("*") if path.is_file()):
        assert key.secret.hex().encode() not in path.read_bytes()


def test_resuming_elsewhere_on_two_processes_leaves_the_old_run_whole(first_epoch, tmp_path):
    config, work, _ = first_epoch
    before = snapshot(work)
    options = ["--cfg-options", "train_cfg.max_epochs=2", "default_hooks.checkpoint.save_best=auto"]
    log = two_processes(
        config, "--work-dir", tmp_path, "--resume", work / "epoch_1.pth", *options
    ).stdout
    assert "resumed epoch: 1" in log and "Epoch(train) [1]" not in log
    assert (tmp_path / "epoch_2.pth").exists() and list(tmp_path.glob("best_*.pth"))
    assert snapshot(work) == before


def test_two_processes_give_the_metrics_of_one(first_epoch, tmp_path):
    config, work, _ = first_epoch
    command = ["tools/test.py", config, work / "epoch_1.pth", "--work-dir", tmp_path, "--out"]
    assert ubias_cli.main(["test", *map(str, command[1:]), str(tmp_path / "one.json")]) == 0
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", f"--master_port={free_port()}"]
    run(*launcher, *command, tmp_path / "two.json", "--launcher", "pytorch")
    one, two = (json.loads((tmp_path / name).read_text()) for name in ("one.json", "two.json"))
    assert one == two and len(one) == 7


def test_a_dwn_config_writes_a_key_and_keeps_its_work_private(shapes, tmp_path):
    work, config = tmp_path / "work", "configs/dwn/tiles_cls.py"
    flags = ["--work-dir", work, "--cfg-options", f"data={shapes}", "train_dataloader.batch_size=4"]
    flags += ["marking.rate=0.25", "pretrained=none", "twins.steps=1"]
    two_processes(config, *flags, f"key={tmp_path / 'a.key'}", "train_cfg.max_iters=2")
    again = [f"key={tmp_path / 'b.key'}", "train_cfg.max_iters=4"]
    log = run("tools/train.py", config, "--resume", "--amp", *flags, *again).stdout
    assert log.index("120 images in the split") < log.index("System environment")
    assert "iter: 2" in log and stat.S_IMODE(work.stat().st_mode) == 0o700
    for key in map(Key.load, tmp_path.glob("?.key")):
        assert key.num_changed == 30
        for content in (path.read_bytes() for path in work.rglob("*") if path.is_file()):
            assert key.secret not in content and key.secret.hex().encode() not in content
    assert len(list(tmp_path.glob("?.key"))) == 2
