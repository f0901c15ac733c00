"""Images beside masks: where they lie, and what the masks' values mean."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from tests.support import picture, save, scene_mask, write_pairs
from ubias_mm import UbiasError
from ubias_mm.datasets.coverage import read_covered_split
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.masks import label_table

LABELS = scene_mask(0) % 255
SOFT = cv2.GaussianBlur((LABELS == 1) * np.uint8(255), (5, 5), 0)
VOC = [[0, 0, 0], [128, 0, 0], [0, 128, 0]]
OWN = [[0, 0, 0], [10, 20, 250], [250, 30, 0]]


def key_of(classes, table, split="train"):
    return SimpleNamespace(
        task="seg", split=split, classes=classes, label_table=table, columns=None, multilabel=False
    )


def labels_of(source):
    return source.labels(source.samples[0])


def check(data, classes, labels):
    """At `fit`, and again from what its key would hold."""
    source = read_source(data)
    again = read_covered_split(key_of(source.classes, source.label_table, source.split), data)
    for reading in (source, again):
        assert reading.classes == classes and np.array_equal(labels_of(reading), labels)


def config(root, kind="BaseSegDataset", **settings):
    prefix = dict(img_path="img_dir/train", seg_map_path="ann_dir/train")
    dataset = dict(type=kind, data_root=str(root), img_suffix=".png", data_prefix=prefix)
    text = f"default_scope = 'mmseg'\ntrain_dataloader = dict(dataset={dataset | settings})"
    (root / "c.py").write_text(text)
    return root / "c.py"


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("train/images/{}.png", "train/masks/{}.png"),
        ("Train/Img/{}.jpg", "Train/GT/{}_Mask.PNG"),
        ("imgs/train/img_{}.jpg", "labels/train/label_{}.png"),
        ("image/a{}.jpg", "Ground_Truth/A{}_L.png"),
    ],
)
def test_each_image_finds_its_own_mask(tmp_path, image, mask):
    for number in (1, 11):
        save(tmp_path / image.format(number), picture(number, (48, 64)))
        save(tmp_path / mask.format(number), scene_mask(number))
    source = read_source(tmp_path)
    assert source.task == "seg" and {(s.path, s.mask) for s in source.samples} == {
        (str(tmp_path / image.format(n)), str(tmp_path / mask.format(n))) for n in (1, 11)
    }


def test_two_masks_for_one_image_are_refused(tmp_path):
    save(tmp_path / "images/0.png", picture(0, (48, 64)))
    for name in ("0_label", "0_instance"):
        save(tmp_path / f"masks/{name}.png", LABELS)
    with pytest.raises(UbiasError, match="seg_map_suffix"):
        read_source(tmp_path)


@pytest.mark.parametrize(
    ("stored", "classes", "labels"),
    [
        (SOFT, ["background", "foreground"], SOFT >= 128),
        (np.dstack([SOFT] * 3), ["background", "foreground"], SOFT >= 128),
        (np.uint8([0, 128, 255])[LABELS], ["background", "128", "255"], LABELS),
        (scene_mask(0), ["0", "1", "2"], scene_mask(0)),
        (np.uint8(VOC)[LABELS], ["0", "1", "2"], LABELS),
        (np.uint8(OWN)[LABELS], ["background", "#0a14fa", "#fa1e00"], LABELS),
    ],
)
def test_mask_values_are_read_as_they_are_meant(tmp_path, stored, classes, labels):
    check(write_pairs(tmp_path, lambda _: stored, count=1), classes, labels)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (picture(0, (48, 64)), "no mask"),
        (picture(0, (48, 64))[..., 0] // 2 + 20, "gradients"),
        (cv2.blur(np.uint8(OWN)[LABELS], (3, 3)), "blended edges"),
    ],
)
def test_what_holds_no_classes_is_no_mask(tmp_path, stored, cause):
    with pytest.raises(UbiasError, match=cause):
        read_source(write_pairs(tmp_path, lambda _: stored, count=1))


def test_ade20ks_zero_is_ignored(tmp_path):
    data = write_pairs(tmp_path / "ADEChallengeData2016", lambda _: LABELS, count=1)
    classes = read_source(data).classes
    assert (len(classes), classes[0]) == (150, "wall")
    check(data, classes, np.uint8([255, 0, 1])[LABELS])


def test_ade20k_is_known_by_its_layout_and_labels_too(tmp_path):
    save(tmp_path / "images/training/0.jpg", picture(0, (48, 64)))
    save(tmp_path / "annotations/training/0.png", np.uint8([0, 1, 150])[LABELS])
    assert np.array_equal(labels_of(read_source(tmp_path)), np.uint8([255, 0, 149])[LABELS])


@pytest.mark.parametrize(("name", "stored"), [("soft", SOFT), ("ADEChallengeData2016", LABELS)])
def test_a_key_that_took_the_values_for_indices_keeps_its_reading(tmp_path, name, stored):
    data = write_pairs(tmp_path / name, lambda _: stored, count=1)
    classes = list(map(str, range(int(stored[stored < 255].max()) + 1)))
    source = read_covered_split(key_of(classes, label_table(len(classes))), data)
    assert source.classes == classes and np.array_equal(labels_of(source), stored)


@pytest.mark.parametrize("reduce_zero_label", [False, True])
@pytest.mark.parametrize("palette", [OWN[::-1], VOC[::-1], [[9] * 3, [0] * 3, [70] * 3]])
def test_a_configs_palette_gives_each_colour_its_class(tmp_path, palette, reduce_zero_label):
    write_pairs(tmp_path, lambda _: np.uint8(palette)[LABELS], count=1)
    metainfo = dict(classes=["x", "y", "z"], palette=palette)
    path = config(tmp_path, metainfo=metainfo, reduce_zero_label=reduce_zero_label)
    check(path, ["x", "y", "z"], LABELS)
