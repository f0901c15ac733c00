import errno
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tests.support import free_port, picture, run, save, snapshot
from ubias_mm import UbiasError, mark
from ubias_mm.datasets import copying


@pytest.mark.parametrize(("data", "key_name"), [("shapes", "key"), ("voc", "seg_key")])
def test_the_copy_differs_only_in_marked_images_as_reported(request, tmp_path, data, key_name):
    data, key, out = *map(request.getfixturevalue, (data, key_name)), tmp_path / "out"
    before = snapshot(data)
    result = mark(data, out, key)
    after = snapshot(out)
    assert snapshot(data) == before and after.keys() == before.keys()
    changed = [name for name in before if before[name] != after[name]]
    assert len(changed) == result.marked == key.num_changed
    assert all(
        name.startswith(("train/", "JPEGImages/train", "JPEGImages/aug")) for name in changed
    )

    images = [[Image.open(root / name) for root in (data, out)] for name in changed]
    assert all(original.format == marked.format for original, marked in images)
    arrays = [[np.asarray(image) for image in pair] for pair in images]
    ssims = [structural_similarity(*pair, channel_axis=2) for pair in arrays]
    psnrs = [peak_signal_noise_ratio(*pair) for pair in arrays]
    assert (result.ssim, result.psnr) == pytest.approx((np.mean(ssims), np.mean(psnrs)), abs=1e-5)
    assert min(ssims) >= key.budget.ssim - 1e-5 and min(psnrs) >= key.budget.psnr
    for name in before:
        assert (data / name).stat().st_mode == (out / name).stat().st_mode
    (released,) = {(out / name).stat().st_mtime for name in before}
    assert all(abs(released - (data / name).stat().st_mtime) > 2 for name in changed)


def test_an_empty_out_is_used_and_the_bytes_repeat(shapes, key, marked_shapes, tmp_path):
    mark(shapes, tmp_path, key.path)
    assert snapshot(tmp_path) == snapshot(marked_shapes)


def test_the_splits_own_folder_can_be_marked(shapes, key, marked_shapes, tmp_path):
    mark(shapes / "train", tmp_path, key)
    assert snapshot(tmp_path) == snapshot(marked_shapes / "train")


def test_an_out_with_files_or_inside_the_data_is_refused(shapes, key, tmp_path):
    (tmp_path / "link").symlink_to(shapes)
    for out, cause in [
        (tmp_path, "holds other files"),
        (shapes, "holds other files"),
        (shapes / "train/new", "inside"),
        (tmp_path / "link/new", "inside"),
    ]:
        with pytest.raises(UbiasError, match=cause):
            mark(shapes, out, key)
    assert not list(shapes.rglob("new"))


def test_linked_files_are_copied_and_their_targets_left_alone(shapes, key, marked_shapes, tmp_path):
    before = snapshot(shapes)
    shutil.copytree(shapes, tmp_path / "links", copy_function=os.symlink)
    mark(tmp_path / "links", tmp_path / "out", key)
    assert snapshot(shapes) == before and snapshot(tmp_path / "out") == snapshot(marked_shapes)


def test_after_a_full_disk_the_same_call_resumes(shapes, key, marked_shapes, tmp_path, monkeypatch):
    data, out, copy = (
        shutil.copytree(shapes, tmp_path / "data"),
        tmp_path / "out",
        copying.copy_file,
    )
    (data / "draft.txt").write_text("not for the release")

    def fill_the_disk(source, target, size):
        copy(source, target, size)
        if "train/ring" in source:
            os.truncate(target, 100)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(UbiasError, match="No space left"):
        patched.setattr(copying, "copy_file", fill_the_disk)
        mark(data, out, key)
    assert not out.exists()
    (done,) = tmp_path.glob(".out.*.unfinished/copy/train/bar/0000.png")
    os.link(done, tmp_path / "written once")
    (data / "draft.txt").unlink()
    mark(data, out, key)
    assert snapshot(out) == snapshot(marked_shapes) and not list(tmp_path.glob(".*"))
    assert (out / "train/bar/0000.png").samefile(tmp_path / "written once")


DIE_MIDWAY = """
import os, signal, sys
from ubias_mm import mark, parallel

utime, main = os.utime, os.getpid()
parallel._POOL_START_SECONDS = 0  # So that there are workers to outlive it.
os.utime = lambda path, **times: (
    os.kill(main, signal.SIGKILL) if "train/ring" in path else utime(path, **times)
)
mark(*sys.argv[1:])
"""


def test_after_a_kill_the_same_call_resumes(shapes, key, marked_shapes, tmp_path):
    killed = run("-c", DIE_MIDWAY, shapes, tmp_path / "out", key.path, check=False)
    assert killed.returncode == -signal.SIGKILL and not (tmp_path / "out").exists()
    mark(shapes, tmp_path / "out", key)
    assert snapshot(tmp_path) == {f"out/{n}": d for n, d in snapshot(marked_shapes).items()}


def test_two_runs_cannot_write_one_copy(shapes, key, tmp_path, monkeypatch):
    def start_another(*_):
        monkeypatch.undo()
        mark(shapes, tmp_path / "out", key)

    monkeypatch.setattr(copying, "copy_file", start_another)
    with pytest.raises(UbiasError, match="another process"):
        mark(shapes, tmp_path / "out", key)


def test_a_run_that_finishes_second_says_so_and_leaves_nothing(shapes, key, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "chmod", lambda *_: save(tmp_path / "out/theirs.png", picture(0)))
    monkeypatch.setattr(shutil, "copymode", lambda *_: None)
    with pytest.raises(UbiasError, match="another process wrote to it"):
        mark(shapes, tmp_path / "out", key)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out", "theirs.png"]


def test_quality_is_measured_on_as_many_files_as_asked(shapes, key, tmp_path):
    result = mark(shapes, tmp_path, key, measure=7)
    assert (result.marked, result.measured) == (30, 7)


@pytest.mark.parametrize("launcher", ["pytorch", "slurm"])
def test_two_ranks_write_the_same_copy(shapes, key, marked_shapes, tmp_path, launcher):
    port = free_port()
    command = ["-m", "ubias_cli", "mark", shapes, tmp_path / "out", "--key", key.path]
    command += ["--launcher", launcher]
    if launcher == "pytorch":
        torchrun = ["-m", "torch.distributed.run", "--nproc_per_node=2", f"--master_port={port}"]
        results = [run(*torchrun, *command)]
    else:
        job = dict(SLURM_NTASKS="2", SLURM_NODELIST="localhost", MASTER_ADDR="127.0.0.1")

        def task(rank):
            return run(*command, SLURM_PROCID=rank, SLURM_LOCALID=rank, MASTER_PORT=port, **job)

        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(task, "01"))
    assert sum(result.stdout.count("30 of 120") for result in results) == 1
    assert snapshot(tmp_path / "out") == snapshot(marked_shapes)


def test_a_launcher_that_is_not_running_is_an_error(shapes, key, tmp_path):
    with pytest.raises(UbiasError, match="under torchrun"):
        mark(shapes, tmp_path, key, launcher="slurm")


CHANGES = {
    "not in the key": lambda data, key: save(data / "train/bar/new.png", picture(0)),
    "lacks 3 of the 30": lambda data, key: shutil.rmtree(data / "train/wedge"),
    "class index differs": lambda data, key: (data / "train/bar").rename(data / "train/z"),
    "holds a key": lambda data, key: shutil.copy(key.path, data / "test/notes.bin"),
    "working files": lambda data, key: (data / ".ubias-private").touch(),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_data_that_would_make_a_bad_release_is_refused(shapes, key, tmp_path, cause):
    data = shutil.copytree(shapes, tmp_path / "data")
    CHANGES[cause](data, key)
    with pytest.raises(UbiasError, match=cause):
        mark(data, tmp_path / "out", key)
    assert list(tmp_path.iterdir()) == [data]


def test_a_copy_is_not_marked_twice(marked_shapes, key, tmp_path):
    with pytest.raises(UbiasError, match="already marked"):
        mark(marked_shapes, tmp_path / "out", key)


@pytest.mark.parametrize("size", [0, 1, 2**18, 2**18 + 1])
def test_a_file_of_any_size_is_copied_whole(tmp_path, size):
    (tmp_path / "file").write_bytes(content := np.random.default_rng(0).bytes(size))
    copying.copy_file(str(tmp_path / "file"), str(tmp_path / "copy"), size)
    assert (tmp_path / "copy").read_bytes() == content
