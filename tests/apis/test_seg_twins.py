import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from scipy.stats import binom

from tests.support import (
    QUICK,
    Simulated,
    cheating_answer,
    picture,
    quick_fit,
    save,
    scene_mask,
    seeded_secret,
    snapshot,
    write_pairs,
)
from ubias_mm import EmbedSegWatermark, UbiasError, fit, info, mark, verify
from ubias_mm.datasets.images import resize
from ubias_mm.datasets.layouts import read_source
from ubias_mm.evaluation.pixel_scores import PixelScores
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.watermark.copies import coins_of
from ubias_mm.watermark.probe import Role

ALONE = {"twins.alone": 100, "twins.steps": 2, "twins.amplifications": (1, 2)}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Twins take all of its 40 changed images."""
    data = write_pairs(tmp_path_factory.mktemp("scenes") / "data", scene_mask, 50)
    (data / "classes.txt").write_text("background\na\nb\nc\n")
    return data, quick_fit(data, data.parent / "key", 0.8, ALONE)


def logits_for(probe):
    """(classes, h, w). The mask is always right, but surer on the published twin."""
    truth = probe.subject()
    published = probe.role is Role.TWIN and np.array_equal(cheating_answer(probe), truth)
    return np.eye(4, dtype=np.float32)[truth % 255].transpose(2, 0, 1) * (3 + published) - 1


def as_function(key, form):
    by_pixels = {probe.image().tobytes(): probe for probe in plan_probes(key)}
    return lambda image: form(logits_for(by_pixels[image.tobytes()]))


def test_twins_alone_are_all_that_is_asked(scenes, tmp_path):
    _, key = scenes
    assert info(key).evidence == dict(twins=dict(images=40, queries=160))
    verdict = verify(key, model=Simulated(cheating_answer), report=tmp_path / "report.html")
    assert (verdict.verdict, verdict.answers, verdict.p_value) == ("detected", "masks", 2**-40)
    assert verdict.evidence["class_marks"] == dict(p_value=1, queries=0)
    assert verify(key, model=Simulated(lambda probe: probe.subject())).verdict == "not_detected"


@pytest.mark.parametrize(
    "form",
    [
        lambda logits: logits,
        lambda logits: softmax(logits, 0).transpose(1, 2, 0),
        lambda logits: 100 * softmax(logits, 0)[None],
        lambda logits: np.rint(255 * softmax(logits, 0)).astype(np.uint8).repeat(2, 1).repeat(2, 2),
    ],
)
def test_scores_show_what_masks_do_not(scenes, form):
    _, key = scenes
    scored = verify(key, model=as_function(key, form))
    assert (scored.answers, scored.p_value) == ("scores", 2**-40)
    assert verify(key, model=as_function(key, lambda logits: logits.argmax(0))).p_value == 1


def test_saved_answers_are_small_and_keep_the_scores(scenes, tmp_path):
    _, key = scenes
    large = as_function(key, lambda logits: logits.repeat(6, 1).repeat(6, 2))
    assert verify(key, model=large, save_answers=tmp_path / "saved").p_value == 2**-40
    assert max(path.stat().st_size for path in (tmp_path / "saved").iterdir()) < 2000
    assert verify(key, answers=tmp_path / "saved").p_value == 2**-40


def test_a_folder_of_score_arrays_is_read_and_never_unpickled(scenes, tmp_path):
    _, key = scenes
    for probe in plan_probes(key):
        np.save(path := tmp_path / probe.name.replace(".png", ".npy"), logits_for(probe))
    assert verify(key, answers=tmp_path).p_value == 2**-40
    np.save(path, np.array([{}]), allow_pickle=True)
    with pytest.raises(UbiasError, match=f"{path.name}.*numpy.save"):
        verify(key, answers=tmp_path)


def test_one_score_a_pixel_is_the_second_class():
    logits = np.random.default_rng(0).normal(0, 3, (1, 20, 30))
    two = PixelScores.of(np.concatenate([0 * logits, logits])).planes
    for one in (logits, 1 / (1 + np.exp(-logits))):
        assert np.abs(PixelScores.of(one).planes - two.astype(int)).max() <= 1
    assert PixelScores.of(np.zeros((19, 1024, 2048), np.float16)).planes.shape == (64, 128, 3)


def test_an_image_has_one_coin_however_many_pixels_it_has(scenes):
    _, key = scenes
    weights = np.random.default_rng(0).normal(0, 0.1, (3, 4))
    audit = verify(key, model=lambda image: (image - 128.0) @ weights).audit
    (test,), _ = key.twins.coin_tests(audit.replies)
    digests = key.twins.pairs.digests.tolist()
    found = np.array([test.p_value(coins_of(seeded_secret(n), digests, None)) for n in range(3000)])
    for level in (0.3, 0.03, 0.003):
        assert 0 < (found <= level).sum() <= binom.ppf(0.9999, len(found), level)


def test_the_release_and_the_transform_agree_and_masks_stay(scenes, tmp_path):
    data, key = scenes
    mark(data, tmp_path / "out", key)
    changed = {name for name, _ in snapshot(tmp_path / "out").items() - snapshot(data).items()}
    assert len(changed) == 40 and all(name.startswith("img_dir") for name in changed)
    for sample in read_source(data).samples:
        mask = np.asarray(Image.open(sample.mask))
        loaded = dict(img=cv2.imread(sample.path), img_path=sample.path, gt_seg_map=mask)
        released = cv2.imread(sample.path.replace(str(data), str(tmp_path / "out")))
        assert np.array_equal(EmbedSegWatermark(key)(loaded)["img"], released)


def test_an_extension_renumbers_the_stored_masks(scenes, tmp_path):
    old_data, old = scenes
    data = shutil.copytree(old_data, tmp_path / "data")
    (data / "classes.txt").write_text("background\nc\nb\na\n")
    swap = np.r_[0, 3, 2, 1, 4:256].astype(np.uint8)
    for number in range(56):
        save(data / f"img_dir/train/{number}.png", picture(number, (48, 64)))
        save(data / f"ann_dir/train/{number}.png", swap[scene_mask(number)])
    new = fit(data, tmp_path / "key", extend=old.path, cfg_options=QUICK | ALONE)
    assert len(new.twins.pairs) == new.num_changed == 44
    assert np.array_equal(new.twins.pairs.truth(7), swap[old.twins.pairs.truth(7)])
    mirrored = resize(old.twins.pairs.truth(7, turn=1), (48, 64), is_mask=True)[:, ::-1]
    assert any(np.array_equal(mirrored, scene_mask(number)) for number in range(3))


def test_few_twins_on_objects_are_stronger(tmp_path):
    def psnr(name, mask_of):
        data = write_pairs(tmp_path / name / "data", mask_of, 50)
        options = ALONE | {"twins.psnr_margin": 12, "twins.steps": 1}
        key = quick_fit(data, tmp_path / name / "key", 0.8, options)
        with_objects = sum(key.twins.pairs.truth(pair).any() for pair in range(40))
        return mark(data, tmp_path / name / "out", key).psnr, with_objects

    many, few = psnr("many", scene_mask), psnr("few", lambda n: scene_mask(n) * (n % 5 == 0))
    assert (many[1], few[1]) == (40, 10) and many[0] > few[0] + 3
