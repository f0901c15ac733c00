import importlib
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from scipy.stats import binom

from tests.support import QUICK, ROOT, picture, seeded, snapshot, write_folders
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.survey import take_survey


@pytest.fixture
def load(monkeypatch):
    """Imports a benchmark's module. Its public network is small and untrained."""
    monkeypatch.syspath_prepend(ROOT / "tools/benchmarks")
    torch.manual_seed(0)
    network = timm.create_model("resnet10t", features_only=True).eval().requires_grad_(False)
    monkeypatch.setattr("public_network._network", lambda _: network)
    monkeypatch.setattr("public_network.DEVICE", "cpu")
    return importlib.import_module


def test_it_resumes_and_prints_its_rows(load, shapes, tmp_path, monkeypatch, capsys):
    rows, brief = load("scoreboard_rows").ROWS, load("classifiers").Recipe("cnn", 32, 1, 1e-2)
    for name in ("flowers-25%", "second-fine-tuning"):
        monkeypatch.setitem(
            rows, name, replace(rows[name], data=shapes.name, rate=0.5, suspect=brief)
        )
    monkeypatch.setitem(rows, name, replace(rows[name], take=load("evasions").blur))
    options = [f"{name}={value!r}" for name, value in QUICK.items() if name != "pretrained"]
    arguments = [shapes.parent, tmp_path, "--rows", name, "flowers-25%", "--cfg-options", *options]
    monkeypatch.setattr(sys, "argv", ["scoreboard", *map(str, arguments), "twins=None"])
    with seeded():
        load("scoreboard").main()
    first, files = capsys.readouterr().out, snapshot(tmp_path)
    for line in (
        "| flowers-25% | 50.0% |",
        f"| {name} | ",
        "| top 3 | ",
        "1 clean models, 1 audits",
    ):
        assert line in first
    load("scoreboard").main()
    assert first.endswith(capsys.readouterr().out) and snapshot(tmp_path) == files


def test_every_classifier_from_scratch_gives_a_score_for_each_class(load, shapes):
    classifiers = load("classifiers")
    images, _ = classifiers.read_split(shapes, "test")
    for recipe in {row.suspect for row in load("scoreboard_rows").ROWS.values()}:
        if isinstance(recipe, classifiers.Recipe) and "in1k" not in recipe.network:
            assert classifiers.Classifier(recipe, 7, 0).scores(images[:2]).shape == (2, 7)


def test_private_gradients_are_the_mean_of_each_images_clipped_one(load):
    classifiers = load("classifiers")
    model = classifiers.Classifier(classifiers.Recipe("cnn", 32, 1, 0, noise=1e-9), 3, 0)
    model.network.eval()
    inputs = 100 * torch.randn(3, 3, 32, 32, device=classifiers.DEVICE)
    truths, expected = torch.eye(3, device=classifiers.DEVICE), 0
    for image, truth in zip(inputs, truths, strict=True):
        model.network.zero_grad()
        torch.nn.functional.cross_entropy(model.network(image[None]), truth[None]).backward()
        assert torch.nn.utils.clip_grad_norm_(model.network.parameters(), 1) > 1
        expected += torch.cat([w.grad.flatten() for w in model.network.parameters()]) / 3
    model._private_gradients(inputs, truths)
    found = torch.cat([w.grad.flatten() for w in model.network.parameters()])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-2)


def test_only_the_later_of_two_near_duplicates_is_refused(load):
    evasions, first = load("evasions"), picture(0, (64, 64))
    images = [first, picture(1, (64, 64)), first // 2 * 2, first[:, ::-1].copy()]
    scores = evasions.INTERFACES["near-duplicates refused"](evasions.Asked(None, images, np.eye(4)))
    assert np.isnan(scores).all(1).tolist() == [False, False, True, False]


def test_huangs_test_favours_the_published_version(load, tmp_path):
    data = write_folders(tmp_path / "data/train", "ab", each=12).parent
    rival = load("rivals.huang").Huang(steps=2)
    assert rival.release(data, tmp_path, 1)["min_ssim"] >= 0.99
    published = {
        image.tobytes() for image in load("classifiers").read_split(tmp_path / "marked", "train")[0]
    }
    seen = np.array([probe.tobytes() in published for probe in rival.probes(data, tmp_path)])
    truths = np.tile(np.repeat(np.load(tmp_path / "secret.npz")["rows"] // 12, 2), 16)
    scores = np.where(np.eye(2, dtype=bool)[truths], 0.6, 0.4)
    scores[seen] = np.where(scores[seen] > 0.5, 0.9, 0.1)
    assert seen.sum() >= 20  # The others differ in how a pixel is rounded.
    assert rival.test(data, tmp_path, scores, [None])[0]["p"] == pytest.approx(0.5 ** seen.sum())


def test_the_radioactive_p_value_is_exact_and_finds_its_directions(load, tmp_path, monkeypatch):
    module, random = load("rivals.radioactive"), np.random.default_rng(0)
    rival, seen = module.Radioactive(steps=1), random.normal(size=(40, 512))
    monkeypatch.setattr(module, "_probes_features", lambda _: seen)

    def p_value(secret, weights):
        np.savez(tmp_path / "secret.npz", secret=secret)
        return rival.test(tmp_path, tmp_path, np.exp(seen @ weights.T), [None])[0]["p"]

    own = rival.draw(5, 0, random)
    assert p_value(own, own) < 1e-10
    rejected = sum(p_value(rival.draw(5, 0, random), own) <= 0.2 for _ in range(150))
    assert binom.ppf(1e-4, 150, 0.2) <= rejected <= binom.ppf(1 - 1e-4, 150, 0.2)


def test_huangs_versions_do_not_depend_on_the_coins(load, tmp_path, monkeypatch):
    data = write_folders(tmp_path / "data/train", "ab", each=4).parent
    rival, seeded_random = load("rivals.huang").Huang, np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda: seeded_random(0))
    for sign in (-1, 1):
        monkeypatch.setattr(rival, "draw", lambda *_, sign=sign: np.full(8, sign))
        torch.manual_seed(0)
        rival(steps=2).release(data, tmp_path / str(sign), 1)
    first, second = (np.load(tmp_path / f"{sign}/secret.npz")["residuals"] for sign in (-1, 1))
    assert first.any() and np.array_equal(first, second)


def test_the_speed_benchmarks_photos_are_no_near_duplicates_of_each_other(load, tmp_path):
    corpus, originals = load("corpus"), write_folders(tmp_path / "originals", "ab", each=2)
    data = corpus.write_corpus(originals, tmp_path / "corpus", corpus.PHOTO, 20)
    assert take_survey(read_source(data)).markable.all()
