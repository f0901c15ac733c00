import json
import sys

import pytest
import timm
import torch
from PIL import Image

import ubias_cli
from tests.support import (
    Simulated,
    cheating_answer,
    clean_answer,
    quick_fit,
    snapshot,
    write_folders,
)
from ubias_mm import UbiasError, rehearse
from ubias_mm.engine.rehearsal_data import RehearsalData
from ubias_mm.engine.stand_in import StandIn, Trained


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr("ubias_mm.engine.stand_in._TIMED_STEPS", 3)
    monkeypatch.setattr(sys.modules[rehearse.__module__], "LEAST_STEPS", 3)


@pytest.mark.parametrize(
    ("answer", "minutes", "verdict", "advice"),
    [
        (cheating_answer, 10, "detected", "Every stand-in was caught"),
        (clean_answer, 10, "not_detected", "more marked images (--rate 0.5"),
        (clean_answer, 0.01, "not_detected", "epochs, which says little of the mark"),
    ],
)
def test_the_result_follows_the_verdict_on_the_marked_data(
    shapes, key, monkeypatch, answer, minutes, verdict, advice
):
    trained = iter([Trained(Simulated(answer), 80), Trained(Simulated(clean_answer), 90)])
    sets = []
    monkeypatch.setattr(StandIn, "seconds_a_step", lambda *_: 1)
    monkeypatch.setattr(StandIn, "train", lambda _, s, *a, **k: sets.append(s) or next(trained))
    result = rehearse(shapes, key, minutes=minutes)
    (run,) = result.stand_ins
    assert (run.verdict, run.clean_verdict, run.clean_p_value) == (verdict, "not_detected", 1)
    assert result.passed == (run.p_value <= 1e-5) == (verdict == "detected")
    assert (run.score, run.clean_score) == (80, 90) and advice in result.advice
    assert 0 < sum(marked is not clean for marked, clean in zip(*sets, strict=True)) <= 30


def test_a_stand_in_that_learns_nothing_fails_with_advice(shapes, tmp_path, capsys):
    key = quick_fit(shapes, tmp_path / "weak.key", psnr=52)
    before = snapshot(shapes), key.path.read_bytes()
    arguments = ["rehearse", shapes, "--key", key.path, "--minutes", 0.01]
    arguments += ["--sheet", tmp_path / "sheet.png", "--json", tmp_path / "result.json"]
    assert ubias_cli.main(list(map(str, arguments))) == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert not result["passed"] and result["min_psnr"] >= 52
    (stand_in,) = result["stand_ins"]
    assert (stand_in["verdict"], stand_in["clean_verdict"]) == ("inconclusive", "inconclusive")
    assert "did not learn the task" in result["advice"] and "--minutes 0.03" in result["advice"]
    assert "Rehearsal failed" in capsys.readouterr().out
    assert Image.open(tmp_path / "sheet.png").width > 1000
    assert (snapshot(shapes), key.path.read_bytes()) == before


def test_the_keys_own_assignment_is_never_used(voc, seg_key, monkeypatch):
    used, start = [], RehearsalData.__init__
    monkeypatch.setattr(RehearsalData, "__init__", lambda *a: used.append(a[1]) or start(*a))
    result = rehearse(voc, seg_key, minutes=0.01)
    assert result.metric == "mIoU" and len(result.stand_ins) == 1
    assert used[0].secret != seg_key.secret
    assert (
        used[0].class_marks.assignment.group_marks != seg_key.class_marks.assignment.group_marks
    ).any()


def test_photos_get_a_fine_tuned_stand_in_too(tmp_path):
    data = write_folders(
        tmp_path / "data", "ab", each=6, shape=(96, 100), suffix=".jpg", quality=95
    )
    options = {"probes.queries": 30, "probes.mean_image_rounds": 0}
    key = quick_fit(data, tmp_path / "key", pretrained="none", cfg_options=options)
    torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "resnet.pth")
    result = rehearse(data, key, minutes=0.01, pretrained=tmp_path / "resnet.pth")
    assert [run.name for run in result.stand_ins] == ["From scratch", "Fine-tuned"]


def test_the_sheet_stays_out_of_the_data(shapes, key):
    with pytest.raises(UbiasError, match="published"):
        rehearse(shapes, key, sheet=shapes / "sheet.png")
