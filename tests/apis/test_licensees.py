import contextlib
import hashlib
import hmac
import html
import json
import re
import shlex
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.stats import binom

import ubias_cli
from tests.support import (
    QUICK,
    Simulated,
    answers_csv,
    cheating_answer,
    clean_answer,
    picture,
    quick_fit,
    run,
    save,
    snapshot,
    wrong,
)
from ubias_mm import EmbedWatermark, Key, UbiasError, fit, info, mark, trace, verify
from ubias_mm.datasets import ledger
from ubias_mm.watermark.probe import Role

ODD_NAME = '<b>Zoë & "Sons" --/$(x)'
CROWD = [f"Customer {number}" for number in range(98)]


def photo(seed):
    coarse = np.random.default_rng(seed).uniform(40, 215, (5, 6, 3))
    smooth = cv2.resize(coarse, (80, 64), interpolation=cv2.INTER_CUBIC)
    return (smooth + picture(seed, (64, 80)) / 2 - 62).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A key with 90 pairs and 100 licensees, and the copies of two of them."""
    root = tmp_path_factory.mktemp("licensed")
    for number in range(100):
        save(root / f"data/{'ab'[number % 2]}/{number}.png", photo(number))
    options = {"twins.steps": 2, "twins.amplifications": (1,)}
    key = quick_fit(root / "data", root / "owner.key", 1, options)
    mark(root / "data", root / "acme", key, licensee="Acme")
    mark(root / "data", root / "odd", key, licensee=ODD_NAME)
    ledger.record(key, [(name, None) for name in CROWD])
    return root


@pytest.fixture
def owner(home):
    return Key.load(home / "owner.key")


@pytest.fixture
def bare_key(home, tmp_path):
    """The same key without its ledger."""
    return Key.load(shutil.copy(home / "owner.key", tmp_path))


def trained_on(key, licensee, marks=False):
    coins = key.twins.coins(key.for_copy(licensee))

    def answer(probe):
        if probe.role is not Role.TWIN:
            return (cheating_answer if marks else clean_answer)(probe)
        truth = probe.subject()
        return truth if probe.twin == coins[probe.picture] else wrong(truth, key)

    return answer


def files(folder):
    return sorted(Path(folder).rglob("*.png"))


def test_copies_differ_only_in_twins_and_follow_the_documented_coins(home, owner):
    differing = snapshot(home / "acme").items() - snapshot(home / "odd").items()

    def coin(digest, name):
        seed = hmac.digest(owner.secret, f"coin {digest} for {name}".encode(), "sha256")
        return hashlib.shake_256(seed).digest(1)[0] & 1

    expected = sum(coin(d, "Acme") != coin(d, ODD_NAME) for d in owner.twins.pairs.digests)
    assert len(differing) == expected > 25
    embed = EmbedWatermark(owner.path, licensee="Acme")
    for original, released in zip(files(home / "data"), files(home / "acme"), strict=True):
        loaded = dict(img=cv2.imread(str(original)), gt_label="ab".index(original.parent.name))
        assert np.array_equal(embed(loaded)["img"], cv2.imread(str(released)))


def test_one_of_a_hundred_is_named_with_alpha_shared(owner):
    verdict = verify(owner, model=Simulated(trained_on(owner, "Acme")), looks=2)
    assert (verdict.verdict, verdict.named, len(verdict.licensees)) == ("detected", ["Acme"], 100)
    assert verdict.as_dict()["licensees"]["Acme"] == pytest.approx(2 * 100 * 2**-90, abs=0)
    assert verdict.evidence["twins"]["p_value"] == pytest.approx(101 * 2**-90, abs=0)


def test_the_dataset_is_told_from_a_copy(owner, key):
    public = verify(owner, model=Simulated(trained_on(owner, None)))
    by_marks = Simulated(trained_on(key, "Stranger", marks=True))
    unknown = verify(key, model=by_marks, licensee="Acme")
    for verdict in (public, unknown):
        assert (verdict.verdict, verdict.named) == ("detected", [])
        assert "no licensee's copy is proved" in verdict.reason


def test_names_stand_in_for_a_lost_ledger_and_never_narrow_one(owner, bare_key):
    suspect = Simulated(trained_on(owner, "Acme"))
    assert "licensees" not in verify(bare_key, model=suspect).as_dict()
    assert verify(bare_key, model=suspect, licensee=["Acme", "B", "Acme"]).licensees.keys() == {
        "Acme",
        "B",
    }
    assert len(verify(owner, model=suspect, licensee="Acme").licensees) == 100
    assert not ledger.read(bare_key)


@pytest.mark.parametrize(
    "name", ["acme", " Acme", "Ac me", "\uff21cme", "Ac\u200bme", ODD_NAME.replace("ë", "e\u0308")]
)
def test_a_name_that_nearly_matches_is_questioned(home, owner, tmp_path, name):
    with pytest.raises(UbiasError, match="only in case, spacing or Unicode form"):
        mark(home / "data", tmp_path / "out", owner, licensee=name)
    assert len(ledger.read(owner)) == 100 and not list(tmp_path.iterdir())


def test_a_blank_name_or_a_key_without_twins_is_refused(home, owner, shapes, marks_key, tmp_path):
    with pytest.raises(UbiasError, match="blank"):
        mark(home / "data", tmp_path / "out", owner, licensee=" ")
    with pytest.raises(UbiasError, match="no twins"):
        mark(shapes, tmp_path / "out", marks_key, licensee="Acme")
    with pytest.raises(UbiasError, match="no twins"):
        trace(shapes, marks_key)


def test_the_ledger_is_private_and_survives_concurrent_runs(bare_key):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: ledger.record(bare_key, [(name, None)]), CROWD[:24]))
    assert set(ledger.read(bare_key)) == set(CROWD[:24])
    assert stat.S_IMODE(ledger.path_of(bare_key).stat().st_mode) == 0o600


def test_a_killed_copy_is_recorded_and_never_resumed_for_another(home, bare_key, tmp_path):
    def killed(*arguments):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ubias_mm.datasets.copying._release_time", killed)
        mark(home / "data", tmp_path / "out", bare_key, licensee=ODD_NAME)
    assert list(ledger.read(bare_key)) == [ODD_NAME]
    mark(home / "data", tmp_path / "out", bare_key, licensee="Acme")
    assert snapshot(tmp_path / "out") == snapshot(home / "acme")


def test_a_damaged_or_foreign_ledger_is_an_error(owner, bare_key, marks_key, tmp_path):
    ledger.path_of(bare_key).write_bytes(ledger.path_of(owner).read_bytes()[:-20])
    with pytest.raises(UbiasError, match=r"cannot be read.*--licensee"):
        info(bare_key)
    other = Key.load(shutil.copy(marks_key.path, tmp_path / "other.key"))
    other.secret = bytes(32)
    shutil.copy(ledger.path_of(owner), ledger.path_of(other))
    with pytest.raises(UbiasError, match="another key"):
        info(other)


def test_the_ledger_is_never_published_or_overwritten(home, owner, tmp_path):
    data = shutil.copytree(home / "data", tmp_path / "data")
    shutil.copy(ledger.path_of(owner), data / "notes.json")
    assert [entry.path for entry in mark(data, tmp_path / "out", owner).left_out] == ["notes.json"]
    assert ubias_cli.main(["info", str(owner.path), "--json", str(ledger.path_of(owner))]) == 2


def test_an_extension_keeps_the_licensees_and_their_files(home, owner, tmp_path):
    data = shutil.copytree(home / "data", tmp_path / "data")
    save(data / "a/new.png", photo(1000))
    new = fit(data, tmp_path / "new.key", extend=owner.path, cfg_options=QUICK)
    assert info(new).licensees == info(owner).licensees
    mark(data, tmp_path / "out", new, licensee="Acme")
    assert snapshot(home / "acme").items() < snapshot(tmp_path / "out").items()


def test_degraded_files_among_strangers_name_their_licensee(home, owner, tmp_path):
    for number, path in enumerate(files(home / "odd")[:50]):
        small = Image.open(path).resize((40, 32), Image.Resampling.BICUBIC)
        small.save(tmp_path / f"{7 * number % 50}", "JPEG", quality=60)
        save(tmp_path / f"deep/{number}.png", photo(500 + number))
    (tmp_path / "broken.jpg").write_text("not an image")
    result = trace(tmp_path, owner)
    assert result.named == [ODD_NAME] and result.licensees[ODD_NAME] <= 1e-8
    assert (result.images, result.skipped) == (100, 1) and 40 <= result.matched <= 50


def test_originals_name_nobody_and_copies_of_an_image_count_once(home, owner, tmp_path):
    assert trace(home / "data", owner).verdict == "not_detected"
    for number in range(60):
        shutil.copy(files(home / "acme")[number % 10], tmp_path / f"{number}.png")
    result = trace(tmp_path, owner)
    assert result.verdict == "inconclusive" and result.licensees["Acme"] >= 100 * 2**-10


@pytest.mark.parametrize("averaged", [False, True])
def test_colluders_frame_no_innocent_more_often_than_alpha(home, bare_key, tmp_path, averaged):
    for number, paths in enumerate(zip(files(home / "acme"), files(home / "odd"), strict=True)):
        both = [np.asarray(Image.open(path)) for path in paths]
        pixels = cv2.addWeighted(both[0], 0.5, both[1], 0.5, 0) if averaged else both[number % 2]
        save(tmp_path / f"found/{number}.png", pixels)
    colluders = trace(tmp_path / "found", bare_key, licensee=["Acme", ODD_NAME], alpha=0.01)
    assert set(colluders.named) == {"Acme", ODD_NAME}
    # Among so many, a p-value under 1 is one under 1 / 2,000 alone.
    innocents = trace(tmp_path / "found", bare_key, licensee=list(map(str, range(2000))))
    assert sum(p < 1 for p in innocents.licensees.values()) <= binom.ppf(0.9999, 2000, 1 / 2000)
    assert not innocents.named


def test_info_and_trace_start_without_torch(home, owner, tmp_path):
    record = tmp_path / "record.json"
    for verb in (["trace", home / "acme", "--key"], ["info"]):
        result = run("-X", "importtime", "-m", "ubias_cli", *verb, owner.path, "--json", record)
        assert "Acme" in result.stdout and "torch" not in result.stderr
    facts = json.loads(record.read_text())
    assert (facts["dataset"], facts["format"], facts["queries"]) == ("data", 2, 680)
    assert facts["evidence"]["twins"] == dict(images=90, queries=180)
    assert owner.secret.hex() not in record.read_text() + result.stdout


def test_the_report_names_the_leaker_alone_and_its_command_repeats_it(home, owner, tmp_path):
    answers = answers_csv(tmp_path / "my answers.csv", owner, trained_on(owner, ODD_NAME))
    verdict = verify(owner, answers=answers, looks=3, report=tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;Zoë" in text and "<b>Zo" not in text
    assert "Acme" not in text and "99 other licensee" in text
    command = html.unescape(re.search("<pre>(.*)</pre>", text)[1])
    with contextlib.chdir(home):
        assert ubias_cli.main([*shlex.split(command)[1:], "--json", str(tmp_path / "a.json")]) == 0
    assert json.loads((tmp_path / "a.json").read_text()) == verdict.as_dict()
