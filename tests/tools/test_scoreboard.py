import importlib
import sys
from dataclasses import replace

import pytest

from tests.support import QUICK, ROOT, seeded, snapshot
from ubias_mm import fit


@pytest.fixture
def scoreboard(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/benchmarks")
    return importlib.import_module("scoreboard")


def test_it_resumes_and_prints_its_rows(scoreboard, shapes, tmp_path, monkeypatch, capsys):
    brief = scoreboard.Recipe("cnn", 32, 1, 1e-2, strong=True)
    row = replace(
        scoreboard.ROWS["cifar-jpeg"], data=shapes.name, rate=0.5, cpu=brief, clean=True, keys=1
    )
    monkeypatch.setitem(scoreboard.ROWS, "cifar-jpeg", row)
    monkeypatch.setattr("ubias_mm.fit", lambda *a, **k: fit(*a, **k, cfg_options=QUICK))
    arguments = ["scoreboard", str(shapes.parent), str(tmp_path), "--rows", "cifar-jpeg"]
    monkeypatch.setattr(sys, "argv", arguments)
    with seeded():
        scoreboard.main()
    first, files = capsys.readouterr().out, snapshot(tmp_path)
    assert "| cifar-jpeg | 50% |" in first
    assert "1 clean models, 1 audits" in first and "Of the 10 images" in first
    scoreboard.main()
    assert first.endswith(capsys.readouterr().out) and snapshot(tmp_path) == files


def test_every_classifier_from_scratch_gives_a_score_for_each_class(scoreboard, shapes):
    images, _ = scoreboard.read_split(shapes, "test")
    suspects = {suspect for row in scoreboard.ROWS.values() for suspect in (row.cpu, row.gpu)}
    for recipe in (suspect for suspect in suspects if isinstance(suspect, scoreboard.Recipe)):
        if "in1k" not in recipe.network:
            assert scoreboard.Classifier(recipe, 7, 0).scores(images[:2]).shape == (2, 7)
