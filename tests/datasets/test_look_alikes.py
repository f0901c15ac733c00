"""Folders that pass for classes and are not, and classes that look like something else."""

import json

import numpy as np
import pytest

from tests.support import picture, quick_fit, save, scene_mask, snapshot, write_folders
from ubias_mm import UbiasError, mark
from ubias_mm.datasets.coverage import read_covered_split
from ubias_mm.datasets.layouts import read_source

RAMP = np.add.outer(np.arange(48), np.arange(64))
FILES = dict(
    photo=lambda seed: picture(seed, (48, 64)),
    grey=lambda seed: picture(seed, (48, 64))[..., 0],
    mask=scene_mask,
    colours=lambda seed: np.uint8([[0, 0, 0], [200, 9, 9]])[scene_mask(seed) % 2],
    depth=lambda seed: (RAMP + seed).astype(np.uint8),
    deep=lambda seed: (RAMP * 300 + seed).astype(np.uint16),
)


def write(root, layout):
    """Three files for each name with `{}`, of a kind in FILES or else with that text."""
    for part, (pattern, kind) in enumerate(layout.items()):
        for number in range(3):
            path = root / pattern.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            save(path, FILES[kind](10 * part + number)) if kind in FILES else path.write_text(kind)
    return root


def table(label_of):
    rows = [f"{folder}/{n}.png,{label_of(folder, n)}" for folder in "01" for n in range(3)]
    return {"0/{}.png": "photo", "1/{}.png": "photo", "a.csv": "\n".join(["file,label", *rows])}


PETS = {"cat/{}.png": "photo", "dog/{}.png": "photo"}
RECORDS = [dict(file_name=f"{folder}{n}.png", label=n) for folder in "xy" for n in range(3)]


@pytest.mark.parametrize(
    ("cause", "layout"),
    [
        ("Cityscapes", {"leftImg8bit/train/a/{}.png": "photo"}),
        ("Cityscapes", {f"train/{city}/{{}}_leftImg8bit.png": "photo" for city in "ab"}),
        ("COCO", {"train2017/{}.jpg": "photo", "val2017/{}.jpg": "photo", "annotations/a": "{}"}),
        ("YOLO", {"images/train/{}.jpg": "photo", "labels/train/{}.txt": "0 .5 .5 .1 .1"}),
        ("YOLO", {"train/images/{}.jpg": "photo", "train/labels/{}.txt": "0 .5 .5 .1 .1"}),
        ("like splits", {"train_images/{}.jpg": "photo", "test_images/{}.jpg": "photo"}),
        ("like splits", {"TrainSet/a/{}.jpg": "photo", "TestSet/a/{}.jpg": "photo"}),
        ("no labelled images", {"train/{}.jpg": "photo", "test/{}.jpg": "photo"}),
        ("--split all", {f"{name}/red/{{}}.jpg": "photo" for name in ("bus", "car", "train")}),
        ("like shards", {"shard_00/{}.jpg": "photo", "shard_01/{}.jpg": "photo"}),
        (
            "the labels",
            {"x/x{}.png": "photo", "y/y{}.png": "photo", "t.json": json.dumps(RECORDS)},
        ),
        ("the labels", {"00/{}.png": "photo", "01/{}.png": "photo", "t.xlsx": "PK"}),
        ("B: its files look like", {"A/{}.jpg": "photo", "B/{}.png": "colours"}),
        ("B: its files look like", {"A/{}.jpg": "photo", "B/{}_L.png": "mask"}),
        ("B: its files look like", {"A/{}.jpg": "photo", "B/{}.png": "depth"}),
        ("B: its files look like", {"A/{}.jpg": "photo", "B/{}.png": "deep"}),
        ("depth: its files", {"rgb/{}.jpg": "photo", "depth/{}.png": "photo"}),
        ("train_masks: its files", {"train/{}.jpg": "photo", "train_masks/{}_mask.png": "mask"}),
        ("beside them", PETS | {"cat/{}_Mask.png": "mask"}),
        ("beside them", PETS | {"cat/{}_depth.png": "deep"}),
        ("beside them", PETS | {"cat/{}_m.png": "colours"}),
        ("beside them", PETS | {"cat/{}.bmp": "colours"}),
        ("beside them", PETS | {"cat/masks/{}.png": "mask"}),
        ("beside them", PETS | {"cat/{}_mask_2.png": "mask"}),
    ],
)
def test_what_is_no_folder_per_class_is_refused_with_its_cause(tmp_path, cause, layout):
    with pytest.raises(UbiasError, match=cause):
        read_source(write(tmp_path, layout))


@pytest.mark.parametrize(
    "layout",
    [
        {"bus/{}.png": "photo", "train/{}.png": "photo"},
        {"train/bus/{}.png": "photo", "train/train/{}.png": "photo"},
        {"all/{}.png": "photo", "hem/{}.png": "photo"},
        {"bullet_train/{}.png": "photo", "test_tube/{}.png": "photo"},
        {"mask/{}.png": "photo", "no_mask/{}.png": "photo"},
        {"colour/{}.png": "photo", "grey/{}.png": "grey"},
        {"disc/{}.png": "mask", "target/{}.png": "mask"},
        {"a/{}.png": "mask", "b/{}.png": "mask"},
        {"a/mask_{}.png": "photo", "b/{}.png": "photo"},
        table(lambda folder, number: f"class {folder}"),
        {"0/{}.png": "photo", "1/{}.png": "photo", "names.csv": "id,label\n0,cat\n1,dog"},
    ],
)
def test_plain_classes_are_read_whatever_they_are_called(tmp_path, layout):
    source = read_source(write(tmp_path, layout))
    assert source.classes == [name.split("/")[-2] for name in layout if "{}" in name]
    assert [sample.label for sample in source.samples] == [0, 0, 0, 1, 1, 1]
    assert len(read_source(tmp_path, source.split).samples) == 6


def test_a_table_overrules_folders_that_it_contradicts(tmp_path):
    source = read_source(write(tmp_path, table(lambda folder, number: number % 2)))
    assert [sample.label for sample in source.samples] == [0, 1, 0] * 2


def test_pictures_beside_their_variants_are_all_images(tmp_path):
    layout = PETS | {"cat/{}_flip.png": "photo", "cat/{}_mask.png": "photo", "dog/{}.jpg": "photo"}
    assert len(read_source(write(tmp_path, layout)).samples) == 15


def test_the_flag_settles_it_once_and_annotations_stay_as_they_are(tmp_path):
    layout = {"part1/{}.png": "photo", "part2/{}.png": "photo", "part1/{}_mask.png": "colours"}
    data = write(tmp_path / "data", layout)
    key = quick_fit(data, tmp_path / "key", rate=1, task="cls")
    mark(data, tmp_path / "out", key)
    before, after = snapshot(data), snapshot(tmp_path / "out")
    same = {name for name in before if before[name] == after[name]}
    assert same == {f"part1/{number}_mask.png" for number in range(3)}


def test_a_key_that_took_masks_for_images_cannot_alter_them(tmp_path):
    data = write_folders(tmp_path / "data", ["images"], shape=(48, 64))
    for number in range(4):
        outlined = np.uint8([[0, 0, 0], [224, 224, 192], [128, 0, 0]])[(RAMP + number) // 9 % 3]
        save(data / f"masks/{number}.png", outlined)
    lines = [f"{name}/{n}.png {i}" for i, name in enumerate(("images", "masks")) for n in range(4)]
    (data / "all.txt").write_text("\n".join(lines))
    (data / "classes.txt").write_text("images\nmasks")
    key = quick_fit(data / "all.txt", tmp_path / "key", rate=1, psnr=20, ssim=0.5)
    with pytest.raises(UbiasError, match=r"(?s)would alter them.*masks/0\.png"):
        read_covered_split(key, data)
