import json
import runpy
import sys

import numpy as np
import pytest
import torch
from mmengine.registry import MODELS, DefaultScope
from PIL import Image

from tests.support import ROOT, quick_fit
from ubias_mm.datasets.pipelines import load_config

CONFIG = ROOT / "configs/classification/small-cnn_cifar10.py"


@pytest.fixture
def draw(monkeypatch, tmp_path):
    def run_script(name, *flags):
        monkeypatch.syspath_prepend(ROOT / "tools/analysis")
        monkeypatch.setattr(sys, "argv", [name, *map(str, (tmp_path / "out.png", *flags))])
        runpy.run_path(str(ROOT / f"tools/analysis/{name}.py"), run_name="__main__")
        return np.asarray(Image.open(tmp_path / "out.png").convert("RGB"))

    return run_script


@pytest.mark.parametrize("name", ["tsne", "cam"])
def test_model_pictures_follow_the_checkpoints(draw, shapes, key, tmp_path, name):
    for seed in (0, 1):
        torch.manual_seed(seed)
        with DefaultScope.overwrite_default_scope("mmpretrain"):
            torch.save(
                MODELS.build(load_config(CONFIG).model).state_dict(), tmp_path / f"{seed}.pth"
            )
    flags = ["--key", key.path, "--data", shapes, "--config", CONFIG, "--clean", tmp_path / "0.pth"]
    same, other = (draw(name, *flags, "--cheating", tmp_path / f"{seed}.pth") for seed in (0, 1))
    assert same.shape == other.shape and (same != other).any()


def test_the_sheet_has_a_row_for_the_auxiliary_pictures(draw, shapes, key, digits, tmp_path):
    paper = quick_fit(shapes, tmp_path / "key", preset="paper-small", auxiliary=digits)
    without, with_row = (draw("sheet", "--key", k.path, "--data", shapes) for k in (key, paper))
    assert len(with_row) > 1.25 * len(without)


def test_the_histogram_reads_logs_and_names_a_run_without_the_metric(draw, key, tmp_path, capsys):
    (log := tmp_path / "run/1/vis_data/scalars.json").parent.mkdir(parents=True)
    log.write_text('{"loss": 1}\n{"watermark/mAcc": 95}\n')
    (tmp_path / "clean.json").write_text(json.dumps({"watermark/mAcc": 9}))
    flags = ["--key", key.path, "--clean", tmp_path / "clean.json", "--cheating"]
    picture = draw("histogram", *flags, tmp_path / "run").astype(int)
    columns = np.flatnonzero((picture[..., 0] - picture[..., 2] > 100).mean(axis=0) > 0.5)
    assert columns.min() > 0.9 * picture.shape[1]  # The orange bar.
    with pytest.raises(SystemExit):
        draw("histogram", *flags, tmp_path / "run/1")
    assert "holds no watermark/mAcc" in capsys.readouterr().err
