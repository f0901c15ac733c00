"""The paper's DWN and its baselines."""

import struct

import numpy as np
import pytest

from tests.support import picture, quick_fit, write_folders
from ubias_mm import EmbedWatermark, Key, UbiasError, mark
from ubias_mm.datasets import auxiliary
from ubias_mm.datasets.auxiliary import load_auxiliary
from ubias_mm.datasets.layouts import read_source


def transformed(key, data):
    """Each image, its label, and what the transform makes of both."""
    transform = EmbedWatermark(Key.load(key.path))
    for sample in read_source(data).samples:
        result = transform(dict(img=(image := sample.read().pixels), gt_label=sample.label))
        yield image, sample.label, result["img"], result["gt_label"]


def marked_by(preset, data, folder, **options):
    key = quick_fit(data, folder / "key", preset=preset, **options)
    return key, [entry for entry in transformed(key, data) if (entry[0] != entry[2]).any()]


@pytest.mark.parametrize("preset", ["paper-small", "noise-patch", "overlay", "default"])
def test_mark_and_the_transform_agree(shapes, digits, tmp_path, preset):
    sets = None if preset == "noise-patch" else digits
    key = quick_fit(shapes, tmp_path / "key", preset=preset, auxiliary=sets)
    assert (
        mark(shapes, tmp_path / "out", key).marked == 60
        and key.class_marks.assignment.num_marks == 10
    )
    copies = read_source(tmp_path / "out").samples
    for (_, label, marked, new_label), copy in zip(transformed(key, shapes), copies, strict=True):
        assert label == new_label and np.array_equal(marked, copy.read().pixels)


def test_each_class_has_a_faint_noise_patch_of_its_own(shapes, tmp_path):
    places = np.zeros((10, 32, 32), bool)
    for image, label, marked, _ in marked_by("noise-patch", shapes, tmp_path)[1]:
        change = marked - image.astype(float)
        places[label] |= change.any(axis=2)
        assert np.sqrt(np.square(change).sum() / (8 * 8 * 3)) == pytest.approx(2.55, rel=0.25)
    assert places.sum(axis=0).max() == 1 and places.sum(axis=(1, 2)).max() <= 64


def test_an_overlay_shows_a_picture_of_the_paired_class(shapes, digits, tmp_path):
    options = dict(
        auxiliary=digits, auxiliary_classes=4, cfg_options={"marking.pairing": "by_label"}
    )
    pictures = load_auxiliary(digits, None, 32)
    for image, label, marked, _ in marked_by("overlay", shapes, tmp_path, **options)[1]:
        errors = np.abs(0.8 * image + 0.2 * pictures[label % 4] - marked).max(axis=(1, 2, 3))
        assert errors.min() < 0.6


@pytest.mark.parametrize("preset", ["badnets", "blended"])
def test_backdoors_relabel_by_their_trigger_and_are_never_released(shapes, tmp_path, preset):
    key, entries = marked_by(preset, shapes, tmp_path)
    assert len(entries) == 60 and sum(old != new for _, old, _, new in entries) > 40
    for image, _, marked, label in entries:
        trigger = key.class_marks.embedder.residual(
            image, int(key.class_marks.assignment.group_marks[label, 0]), (0, 0)
        )
        assert np.abs(image + trigger - marked).max() < 0.6
    with pytest.raises(UbiasError, match="changes the labels"):
        mark(shapes, tmp_path / "out", key)


def test_the_paper_preset_leaves_the_background_alone(voc, digits, tmp_path):
    key = quick_fit(voc, tmp_path / "key", preset="paper", auxiliary=digits)
    source, row = read_source(voc), np.flatnonzero(key.changed)[0]
    image, mask = source.samples[row].read().pixels, source.labels(source.samples[row])
    changed = (key.publish(image, row, mask) != image).any(axis=2)
    assert key.class_marks.embedder.pictures.shape[2:] == (8, 8, 3)
    assert np.array_equal(changed, (mask > 0) & (mask < 255))


def write_idx(folder):
    folder.mkdir(parents=True)
    images = np.stack([picture(seed, (28, 28))[..., 0] for seed in range(6)])
    (folder / "train-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 2051, 6, 28, 28) + images.tobytes()
    )
    (folder / "train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 2049, 6) + bytes([2, 1, 0] * 2)
    )
    return images


def test_sets_join_in_order_and_28_pixels_are_padded(digits, tmp_path):
    images = write_idx(tmp_path / "raw")
    pictures = load_auxiliary([tmp_path / "raw", digits], 5, 32)
    assert pictures.shape == (5, 3, 32, 32, 3) and not pictures[0, :, :2].any()
    assert np.array_equal(pictures[0, :, 2:30, 2:30, 1], images[[2, 5, 2]])
    assert np.array_equal(pictures[4, 2], picture([1, 2]))


def test_a_named_set_comes_from_the_cache_or_says_how_to_go_on(tmp_path, monkeypatch):
    def offline(*_):
        raise RuntimeError("Error downloading")

    monkeypatch.setattr(auxiliary, "DOWNLOADS", tmp_path)
    monkeypatch.setattr(
        "torchvision.datasets.mnist.download_and_extract_archive", lambda *a, **k: offline()
    )
    with pytest.raises(UbiasError, match="Offline, give --auxiliary"):
        load_auxiliary("Fashion-MNIST", None, 32)
    write_idx(raw := tmp_path / "MNIST/raw")
    for name in ("images-idx3", "labels-idx1"):
        (raw / f"t10k-{name}-ubyte").touch()
    assert len(load_auxiliary("mnist", None, 32)) == 3


def test_bad_auxiliary_settings_are_explained(shapes, voc, tmp_path):
    two = write_folders(tmp_path / "two", "ab")
    for data, options, cause in [
        (shapes, dict(preset="overlay", auxiliary=two, auxiliary_classes=3), "2 auxiliary classes"),
        (shapes, dict(auxiliary_classes=3), "Give --auxiliary"),
        (shapes, dict(auxiliary=voc), "needs class labels"),
        (voc, dict(preset="badnets"), "classification only"),
    ]:
        with pytest.raises(UbiasError, match=cause):
            quick_fit(data, tmp_path / "key", **options)
