import hashlib
import hmac
import stat
from dataclasses import replace

import cv2
import numpy as np
import pytest
import timm
import torch
from PIL import Image

import ubias_cli
from tests.support import (
    QUICK,
    Simulated,
    answers_csv,
    cheating_answer,
    clean_answer,
    picture,
    quick_fit,
    save,
    snapshot,
    write_folders,
)
from ubias_mm import EmbedWatermark, UbiasError, fit, mark, probes, verify
from ubias_mm.datasets import views
from ubias_mm.datasets.images import ImageFile
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.reencode import as_reopened, published_file
from ubias_mm.engine import twin_making
from ubias_mm.engine.pair_making import PairMaker
from ubias_mm.evaluation.answers import Answer, Scores
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.watermark.index import digest_pixels
from ubias_mm.watermark.probe import Role
from ubias_mm.watermark.quality import measure


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """JPEG files of odd sizes, and their key, made against a ResNet from a local file."""
    root = tmp_path_factory.mktemp("photos")
    for number in range(12):
        pixels = cv2.resize(picture(number, (60, 80)), (131 + 10 * number, 101))
        save(
            root / f"data/{'ab'[number % 2]}/{number}.jpg",
            pixels,
            quality=92,
            subsampling=number % 3,
        )
    torch.save(timm.create_model("resnet18").state_dict(), root / "resnet.pth")
    options = dict(pretrained=root / "resnet.pth", cfg_options={"twins.steps": 2})
    return root / "data", quick_fit(root / "data", root / "key", rate=1, **options)


def test_both_twins_keep_the_budget_once_saved(photos):
    data, key = photos
    keys = [key.with_throwaway_draws() for _ in range(30)]
    assert len(key.twins.pairs) == 10 and key.twins.pairs.clean_margins.all()
    for row in np.flatnonzero(key.twins.changed(key)):
        file = read_source(data).samples[row].read()
        contents = {published_file(drawn, file, row, 0) for drawn in keys}
        assert len(contents) == 2
        for twin in (ImageFile.decode(content, "").pixels for content in contents):
            ssim, psnr = measure(file.pixels, twin)
            assert ssim >= 0.985 and 36 <= psnr < 45
            assert digest_pixels(twin) in key.index.released_digests


@pytest.mark.parametrize("size", [(101, 131), (64, 64), (9, 8), (200, 17)])
def test_a_jpeg_is_changed_in_its_own_planes(size, tmp_path):
    colourful = np.dstack([picture(seed, size)[..., 0] for seed in range(3)])
    file = ImageFile.read(save(tmp_path / "x.jpg", colourful, quality=90))
    kept, recoded = (as_reopened(file, file.pixels, keep) for keep in (True, False))
    errors = [np.square(image - file.pixels.astype(float)).mean() for image in (kept, recoded)]
    assert errors[0] < 0.5 * errors[1]
    tinted = as_reopened(file, cv2.add(file.pixels, (6, 0, -3, 0)), keep_planes=True)
    assert (tinted - file.pixels.astype(float)).mean((0, 1)) == pytest.approx((6, 0, -3), abs=1.3)


def test_the_transform_gives_the_published_twin(shapes, key, marked_shapes):
    pairs = zip(read_source(shapes).samples, read_source(marked_shapes).samples, strict=True)
    for original, released in pairs:
        loaded = dict(
            img=cv2.imread(original.path), img_path=original.path, gt_label=original.label
        )
        assert np.array_equal(EmbedWatermark(key)(loaded)["img"], cv2.imread(released.path))


def test_the_coins_follow_the_documented_rule_and_match_the_release(key, marked_shapes):
    released = {sample.read().pixels.tobytes() for sample in read_source(marked_shapes).samples}
    unamplified = [p for p in plan_probes(key) if p.role is Role.TWIN and p.turn == 2]
    assert len(unamplified) == 40
    for probe in unamplified:
        purpose = f"coin {key.twins.pairs.digests[probe.picture]}".encode()
        coin = hashlib.shake_256(hmac.digest(key.secret, purpose, "sha256")).digest(1)[0] & 1
        assert (probe.image().tobytes() in released) == (probe.twin == coin)


def test_an_image_holds_one_kind(key):
    with_marks, with_twins = (kind.changed(key) for kind in key.kinds)
    assert (with_marks.sum(), with_twins.sum(), (with_marks & with_twins).sum()) == (10, 20, 0)


def slightly_surer(probe):
    """Its labels never depend on the twin, but its scores do."""
    values = np.zeros(10)
    values[clean_answer(probe)] = 2
    if probe.role is Role.TWIN:
        values[probe.subject()] += 0.1 * (cheating_answer(probe) == probe.subject())
    return Answer(int(values.argmax()), Scores(range(10), values))


def test_scores_are_used_where_a_suspect_has_them(key, tmp_path):
    saved = tmp_path / "answers.csv"
    verdict = verify(key, model=Simulated(slightly_surer), save_answers=saved)
    assert (verdict.verdict, verdict.answers) == ("detected", "scores")
    assert verdict.as_dict()["evidence"] == {
        "class_marks": dict(p_value=1, queries=460),
        "twins": dict(p_value=pytest.approx(2**-20 * 4 / 3), queries=160),
    }
    assert verify(key, answers=saved).p_value == verdict.p_value
    labels = verify(key, model=Simulated(lambda probe: slightly_surer(probe).label))
    assert (labels.verdict, labels.answers, labels.p_value) == ("not_detected", "labels", 1)


def test_scores_never_hide_what_the_labels_show(marks_key):
    def with_noisy_scores(probe):
        values = np.random.default_rng(list(probe.name.encode())).normal(0, 5, 10)
        values[label := cheating_answer(probe)] = values.max() + 0.01
        return Answer(label, Scores(range(10), values))

    scored, bare = (
        verify(marks_key, model=Simulated(a)) for a in (with_noisy_scores, cheating_answer)
    )
    assert scored.answers == "scores" and scored.p_value == pytest.approx(2 * bare.p_value)


def test_fewer_queries_are_a_prefix(key, tmp_path):
    key = replace(key, twins=replace(key.twins, leading_queries=40))
    names = [{probe.name for probe in plan_probes(key, count)} for count in (80, 81, 300, 9999)]
    assert list(map(len, names)) == [80, 81, 300, 660] and names[0] < names[1] < names[2] < names[3]
    assert {path.name for path in probes(tmp_path / "probes", key, queries=80)} == names[0]
    answers = answers_csv(tmp_path / "all.csv", key)
    few = verify(key, answers=answers, queries=81, report=tmp_path / "report.html")
    assert (few.p_value, few.queries, few.mean_class_accuracy) == (2**-20, 81, None)
    assert few.evidence["class_marks"] == dict(p_value=1, queries=0)
    assert "published twin in 20" in (tmp_path / "report.html").read_text()
    with pytest.raises(UbiasError, match="Give from 80 to 660"):
        verify(key, answers=answers, queries=40)


def test_offline_it_stops_and_says_how_to_go_on(shapes, tmp_path):
    with pytest.raises(UbiasError, match=r"--pretrained FILE.*--pretrained none"):
        fit(shapes, tmp_path / "key")
    assert not list(tmp_path.iterdir())


def test_a_killed_fit_goes_on_from_its_finished_twins(shapes, tmp_path, monkeypatch):
    asked, make = [], PairMaker.__call__

    def dies_at_the_third_chunk(maker, rows):
        asked.append(list(rows))
        if len(asked) == 3:
            raise KeyboardInterrupt
        return make(maker, rows)

    monkeypatch.setattr(twin_making, "_CHUNK", 8)
    monkeypatch.setattr(PairMaker, "__call__", dies_at_the_third_chunk)
    with pytest.raises(KeyboardInterrupt):
        fit(shapes, tmp_path / "key", rate=0.25, cfg_options=QUICK)
    (workbench,) = tmp_path.iterdir()
    assert stat.S_IMODE(workbench.stat().st_mode) == 0o700
    told = []
    key = fit(shapes, tmp_path / "key", rate=0.25, cfg_options=QUICK, tell=told.append)
    assert asked[3:] == [asked[2]] and len(key.twins.pairs) == 20
    assert told[-1].strip() == "20 of 20" and list(tmp_path.iterdir()) == [key.path]


def test_the_number_of_twins_is_capped(shapes, tmp_path):
    key = quick_fit(shapes, tmp_path / "key", 1, {"twins.most": 12, "twins.queries": 60})
    assert (len(key.twins.pairs), key.num_changed, len(key.twins.probes(key))) == (12, 120, 60)


def test_a_view_is_small_whatever_the_photo(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(224, 3000, 3), dtype=np.uint8)
    assert len(views.view_of(ImageFile.read(save(tmp_path / "x.png", noise)))) <= views.MOST_BYTES


def test_grey_images_stay_grey(tmp_path):
    for number in range(12):
        save(tmp_path / f"data/{'ab'[number % 2]}/{number}.png", picture(number)[..., 0])
    key = quick_fit(tmp_path / "data", tmp_path / "key", rate=1)
    assert not any(np.ptp(probe.image(), axis=2).any() for probe in key.twins.probes(key))


def test_the_sheet_is_private_and_never_in_the_release(photos, tmp_path):
    data, key = photos
    arguments = ["mark", str(data), str(tmp_path / "out"), "--key", str(key.path), "--sheet"]
    assert ubias_cli.main([*arguments, str(tmp_path / "out/sheet.png")]) == 2
    assert ubias_cli.main([*arguments, str(tmp_path / "sheet.png")]) == 0
    assert stat.S_IMODE((tmp_path / "sheet.png").stat().st_mode) == 0o600
    assert Image.open(tmp_path / "sheet.png").width > 8 * 101
    assert snapshot(tmp_path / "out").keys() == snapshot(data).keys()


def test_a_renamed_twin_probe_is_left_out(tmp_path):
    data = write_folders(tmp_path / "data/train", "ab", each=8).parent
    key = quick_fit(data, tmp_path / "key", rate=1)
    mirrored = next(probe for probe in key.twins.probes(key) if probe.turn == 1)
    save(data / "picture.png", mirrored.image())
    assert [entry.path for entry in mark(data, tmp_path / "out", key).left_out] == ["picture.png"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"twins.step": 3}, "Did you mean twins.steps"),
        ({"twins.steps": "many"}, "twins.steps is 'many'. Give a whole number"),
        ({"twins.ssim_share": 2}, "at most 1"),
        ({"twins.pretrained.stages": None}, "twins.pretrained.stages is missing"),
    ],
)
def test_bad_twin_settings_are_named(shapes, tmp_path, options, cause):
    with pytest.raises(UbiasError, match=cause):
        quick_fit(shapes, tmp_path / "key", cfg_options=options)


def refusing_repeats(key, answer, look_of):
    """It abstains on a probe that looks like an earlier one."""
    seen, answers = set(), {}
    for probe in plan_probes(key):
        look = look_of(probe) if probe.role is Role.TWIN else probe.name
        answers[probe.name] = "(none)" if look in seen else key.classes[answer(probe)]
        seen.add(look)
    return answers


@pytest.mark.parametrize("sees_through_mirrors", [False, True])
def test_refusing_near_duplicates_hides_no_cheat(shapes, tmp_path, sees_through_mirrors):
    key = quick_fit(shapes, tmp_path / "key", 1, {"twins.amplifications": (1, 1, 2)})

    def look_of(probe):
        return probe.picture, sees_through_mirrors or probe.turn % 2

    def twins_p_value(answer):
        answers = refusing_repeats(key, answer, look_of)
        (path := tmp_path / "answers.csv").write_text(
            "file,label\n" + "".join(f"{name},{label}\n" for name, label in answers.items())
        )
        answered = [p for p in key.twins.probes(key) if answers[p.name] != "(none)"]
        assert {(p.twin, p.turn) for p in answered} == (
            {(0, 0)} if sees_through_mirrors else {(0, 0), (1, 1)}
        )
        return verify(key, answers=path).evidence["twins"]["p_value"]

    assert twins_p_value(cheating_answer) < 1e-12
    assert twins_p_value(clean_answer) == 1
