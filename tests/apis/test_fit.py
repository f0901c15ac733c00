import numpy as np
import pytest
import timm
import torch

from tests.support import (
    NO_TWINS,
    QUICK,
    Simulated,
    cheating_answer,
    picture,
    quick_fit,
    save,
    scene_mask,
    write_folders,
)
from ubias_mm import EmbedWatermark, UbiasError, UbiasWarning, fit, mark, verify
from ubias_mm.datasets.layouts import read_source
from ubias_mm.watermark.assignment import Assignment


def test_the_rate_is_met_in_every_class(key):
    marked = key.index.labels[key.changed]
    assert np.bincount(marked).tolist() == [3] * 10


def test_the_secret_does_not_follow_the_training_seed(shapes, tmp_path):
    first, second = (
        fit(shapes, tmp_path / name, cfg_options=QUICK | {"randomness.seed": 0}) for name in "ab"
    )
    assert first.secret != second.secret
    assert not np.array_equal(
        first.class_marks.assignment.group_marks, second.class_marks.assignment.group_marks
    )
    assert not np.allclose(
        first.class_marks.embedder.profiles, second.class_marks.embedder.profiles, atol=1e-3
    )


def test_marks_and_probes_are_settled_without_the_assignment(shapes, tmp_path, monkeypatch):
    draw = Assignment.draw
    first = quick_fit(shapes, tmp_path / "a")
    monkeypatch.setattr(Assignment, "draw", lambda _, *rest: draw(b"another", *rest))
    second = quick_fit(shapes, tmp_path / "b")
    assert not np.array_equal(
        first.class_marks.assignment.group_marks, second.class_marks.assignment.group_marks
    )
    np.testing.assert_allclose(
        first.class_marks.embedder.profiles, second.class_marks.embedder.profiles, atol=1e-4
    )
    np.testing.assert_equal(vars(first.class_marks.protocol), vars(second.class_marks.protocol))


@pytest.mark.parametrize("weakness", [{"marking.pairing": "by_label"}, {"model.num_marks": 8}])
def test_an_experiment_key_serves_transforms_but_no_release_or_verdict(shapes, tmp_path, weakness):
    key = quick_fit(shapes, tmp_path / "key", rate=1, cfg_options=weakness | NO_TWINS)
    image = read_source(shapes).samples[0].read().pixels
    assert (EmbedWatermark(key)(dict(img=image, gt_label=0))["img"] != image).any()
    with pytest.raises(UbiasError, match="for experiments"):
        mark(shapes, tmp_path / "out", key)
    with pytest.raises(UbiasError, match="for experiments"):
        verify(key, model=Simulated(cheating_answer))


def test_images_that_would_give_the_mark_away_or_be_damaged_stay_unmarked(tmp_path):
    data = write_folders(tmp_path / "data", "ab")
    save(data / "a/twin.png", picture([1, 0]))
    save(data / "a/grey.png", picture(7)[..., 0])
    save(data / "a/tiny.png", picture(8, (4, 4)))
    (data / "empty").mkdir()
    with pytest.warns(UbiasWarning, match=r"2 \(duplicate\)"):
        key = quick_fit(data, tmp_path / "key", rate=1)
    samples = read_source(data).samples
    unmarked = {
        s.path[len(str(data)) :] for s, v in zip(samples, key.changed, strict=True) if not v
    }
    assert unmarked == {"/a/twin.png", "/b/0.png", "/a/grey.png", "/a/tiny.png"}
    assert key.class_marks.assignment.num_groups == 2


def test_marking_a_test_split_tells_the_host_of_the_leak(shapes, tmp_path):
    with pytest.warns(UbiasWarning, match="competition"):
        key = quick_fit(shapes, tmp_path / "key", split="test")
    with pytest.warns(UbiasWarning, match="competition"):
        assert mark(shapes, tmp_path / "out", key).images == 30


def test_photos_take_local_pretrained_weights_or_none(tmp_path):
    data = write_folders(tmp_path / "data", "ab", shape=(100, 120), suffix=".jpg", quality=95)
    torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "resnet.pth")
    for number, pretrained in enumerate((tmp_path / "resnet.pth", "none")):
        key = quick_fit(data, tmp_path / f"{number}.key", preset="tiles", pretrained=pretrained)
        assert key.num_changed == 4 and key.class_marks.embedder.period == 32


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (dict(rate=10), "0.1 for 10%"),
        (dict(rate=0.01), "Raise --rate"),
        (dict(preset="best"), "no preset"),
        (dict(split="extra"), "no 'extra' folder"),
        (dict(psnr=69), "Allow more distortion"),
    ],
)
def test_bad_settings_write_no_key(shapes, tmp_path, options, cause):
    with pytest.raises(UbiasError, match=cause):
        quick_fit(shapes, tmp_path / "key", **options)
    assert not list(tmp_path.iterdir())


def test_the_key_goes_neither_into_the_data_nor_over_a_file(shapes, key):
    with pytest.raises(UbiasError, match="would be published"):
        fit(shapes, shapes / "owner.key")
    with pytest.raises(UbiasError, match="never overwritten"):
        fit(shapes, key.path)


def test_smooth_segments_hold_a_weakened_mark(tmp_path):
    for number in range(8):
        mask = scene_mask(number)
        save(tmp_path / f"data/ann_dir/{number}.png", mask)
        save(tmp_path / f"data/img_dir/{number}.png", picture(number, mask.shape) // 5 + 80)
    strengths = quick_fit(tmp_path / "data", tmp_path / "key", 1, NO_TWINS).class_marks.strengths
    assert 0 < strengths.min() < 0.25
