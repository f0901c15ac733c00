import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support import VOC_COLOURS, picture, save, scene_mask, write_folders, write_pairs
from ubias_mm import UbiasError, fit, mark
from ubias_mm.datasets.layouts import read_source


def test_class_folders_sort_as_in_mmpretrain_and_skip_clutter(tmp_path):
    write_folders(tmp_path / "Train", ["1", "2", "10"], each=2, suffix=".JPG")
    write_folders(tmp_path / "test", ["1"])
    for name in ("1/.DS_Store", "1/._0.JPG", "2/Thumbs.db", "README.md"):
        (tmp_path / "Train" / name).write_text("clutter")
    source = read_source(tmp_path)
    assert (source.task, source.split, source.classes) == ("cls", "Train", ["1", "10", "2"])
    assert [sample.label for sample in source.samples] == [0, 0, 1, 1, 2, 2]


def test_splits_are_not_taken_for_classes(tmp_path):
    for split in ("val", "test"):
        write_folders(tmp_path / split, "ab")
    with pytest.raises(UbiasError, match="--split"):
        read_source(tmp_path)
    assert len(read_source(tmp_path, "test").samples) == 8


@pytest.mark.parametrize(
    "text",
    [
        "a b/0.png 0\nç/0.png 1\n",
        "\ufeffa b/0.png 0\r\n\r\nç/0.png\t1",
        "file,label\na b\\0.png,0\nç/0.png,1\n",
    ],
)
def test_annotation_files_as_people_save_them(tmp_path, text):
    write_folders(tmp_path / "train", ["a b", "ç"])
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/train.txt").write_bytes(text.encode())
    source = read_source(tmp_path / "meta/train.txt")
    assert source.root == tmp_path
    expected = [(str(tmp_path / "train/a b/0.png"), 0), (str(tmp_path / "train/ç/0.png"), 1)]
    assert [(sample.path, sample.label) for sample in source.samples] == expected


def test_a_bad_annotation_names_its_line(tmp_path):
    (tmp_path / "train.txt").write_text("a.png 0\nb.png\n")
    with pytest.raises(UbiasError, match=r"train\.txt, line 2"):
        read_source(tmp_path / "train.txt")


def test_voc_covers_both_training_parts(voc):
    source = read_source(voc.parent)
    assert (source.split, len(source.samples), len(source.classes)) == ("train+aug", 24, 21)
    for sample in (source.samples[0], source.samples[12]):  # A palette and a grey mask.
        assert np.array_equal(source.labels(sample), scene_mask(0))


def test_rgb_masks_in_vocs_colours_are_read(voc, tmp_path):
    shutil.copytree(voc, tmp_path / "voc")
    path = tmp_path / "voc/SegmentationClass/train0.png"
    Image.open(path).convert("RGB").save(path)
    source = read_source(tmp_path / "voc")
    assert np.array_equal(source.labels(source.samples[0]), scene_mask(0))


@pytest.mark.parametrize(
    "stored", [lambda m: m * np.uint8(255), lambda m: m.astype(np.uint8), lambda m: m]
)
def test_binary_masks_are_read_as_two_classes(tmp_path, stored):
    source = read_source(write_pairs(tmp_path, lambda n: stored(scene_mask(0) == 1), count=2))
    assert source.classes == ["background", "foreground"]
    assert np.array_equal(source.labels(source.samples[0]), scene_mask(0) == 1)


BAD_MASKS = {
    "palette": lambda path: save(path, np.uint8(VOC_COLOURS).reshape(-1, 3)[scene_mask(0)] // 2),
    "out of range": lambda path: save(path, np.full((48, 64), 21, np.uint8)),
    "missing": lambda path: path.unlink(),
    "32x24": lambda path: save(path, np.zeros((24, 32), np.uint8)),
    "not an image": lambda path: path.write_text("text"),
}


@pytest.mark.parametrize("cause", BAD_MASKS)
def test_a_bad_mask_is_named_before_anything_is_written(voc, seg_key, tmp_path, cause):
    data = shutil.copytree(voc, tmp_path / "voc")
    BAD_MASKS[cause](data / "SegmentationClass/train3.png")
    for verb in (
        lambda: fit(data, tmp_path / "key"),
        lambda: mark(data, tmp_path / "out", seg_key),
    ):
        with pytest.raises(UbiasError, match=rf"train3\.png.*{cause}"):
            verb()
    assert list(tmp_path.iterdir()) == [data]


def test_all_unreadable_images_are_listed(tmp_path):
    data = write_folders(tmp_path / "data", "ab", each=20)
    (data / "a/3.png").write_bytes((data / "a/3.png").read_bytes()[:200])
    (data / "b/7.png").write_bytes(b"")
    with pytest.raises(UbiasError, match=r"(?s)2 of 40.*a/3\.png.*b/7\.png"):
        fit(data, tmp_path / "key")


def test_a_link_loop_is_an_error(tmp_path):
    save(tmp_path / "a/0.png", picture(0))
    (tmp_path / "a/again").symlink_to(tmp_path / "a")
    with pytest.raises(UbiasError, match="Remove the link"):
        read_source(tmp_path)
