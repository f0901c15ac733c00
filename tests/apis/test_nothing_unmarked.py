"""Every image is marked or counted, and a release without enough marks is never written."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support import picture, quick_fit, save, snapshot, write_folders
from ubias_mm import EmbedWatermark, UbiasError, UbiasWarning, mark
from ubias_mm.datasets.images import ImageFile
from ubias_mm.watermark.index import digest_pixels


def test_other_formats_are_marked_or_counted(tmp_path):
    data = write_folders(tmp_path / "data", "abc", each=2)
    formats = {"x.jfif": "JPEG", "x.avif": "AVIF", "x.jp2": "JPEG2000", "x.tga": "TGA"}
    for seed, (name, kind) in enumerate((formats | {"x.gif": "GIF", "bare": "PNG"}).items()):
        save(data / "a" / name, picture(seed + 50), format=kind, quality=97)
    for seed, write in ((60, save), (61, lambda path, pixels: cv2.imwrite(str(path), pixels))):
        write(data / f"a/{seed}.tif", np.dstack([picture(seed), picture(62)[..., 0]]))
    (data / "a/x.heic").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.warns(UbiasWarning, match=r"1 \(GIF\)"):
        key = quick_fit(data, tmp_path / "key", rate=1)
    result = mark(data, tmp_path / "out", key)
    before, after = snapshot(data / "a"), snapshot(tmp_path / "out/a")
    assert {name for name in before if before[name] == after[name]} == {"x.gif", "x.heic", "bare"}
    assert result.not_covered == {
        "HEIC, which cannot be written back": 1,
        "a name that loaders skip": 1,
    }
    sample = dict(img=cv2.imread(str(data / "a/60.tif")), img_path=data / "a/60.tif", gt_label=0)
    released = cv2.imread(str(tmp_path / "out/a/60.tif"))
    assert np.array_equal(EmbedWatermark(key)(sample)["img"], released)


def test_twelve_bit_scans_are_marked_in_their_own_range(tmp_path):
    for number in range(12):
        path = tmp_path / f"data/{'abc'[number % 3]}/{number}.{['png', 'tif', 'pgm'][number // 4]}"
        scan = picture(number)[..., 0].astype(np.uint16) * 16 + 5
        save(path, scan)
        if number == 11:
            path.write_bytes(b"P5 32 32 4095\n" + scan.astype(">u2").tobytes())
    key = quick_fit(tmp_path / "data", tmp_path / "key", rate=1)
    assert mark(tmp_path / "data", tmp_path / "out", key).marked == 12
    for path in tmp_path.glob("data/*/*"):
        paths = (path, tmp_path / "out" / path.parent.name / path.name)
        old, new = (cv2.imread(str(p), cv2.IMREAD_UNCHANGED).astype(int) for p in paths)
        error = np.mean((new - old) ** 2)
        assert new.max() < 4096 and key.budget.psnr <= 10 * np.log10(4095**2 / error) < 50


def test_a_key_that_read_the_high_byte_still_does(tmp_path):
    scan = picture(0)[..., 0].astype(np.uint16) * 16
    file, high = ImageFile.read(save(tmp_path / "x.png", scan)), np.dstack([scan >> 8] * 3)
    assert np.array_equal(file.as_indexed(digest_pixels(high.astype(np.uint8))).pixels, high)
    assert np.array_equal(file.as_indexed(digest_pixels(file.pixels)).pixels[..., 0], scan >> 4)


def test_a_key_without_sketches_copies_and_counts_other_suffixes(shapes, key, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    save(data / "train/bar/x.jfif", picture(0), format="JPEG")
    old = replace(key, index=replace(key.index, sketches=None, cleared_digests=None))
    assert mark(data, tmp_path / "out", old).not_covered == {"a suffix that this key skipped": 1}
    assert (tmp_path / "out/train/bar/x.jfif").exists()


def test_classes_without_marks_are_named_and_too_many_stop_the_work(shapes, marks_key, tmp_path):
    def without(classes):
        strengths = marks_key.class_marks.strengths * (marks_key.index.labels >= classes)
        return replace(marks_key, class_marks=replace(marks_key.class_marks, strengths=strengths))

    with pytest.raises(UbiasError, match="allow 604,800 assignments"):
        mark(shapes, tmp_path / "out", without(3))
    with pytest.raises(UbiasError, match="too few for 10 classes"):
        quick_fit(shapes, tmp_path / "key", rate=0.05)
    assert not list(tmp_path.iterdir())
    with pytest.warns(UbiasWarning, match="no marked image.*bar, cross"):
        assert mark(shapes, tmp_path / "out", without(2)).unmarked_classes == ["bar", "cross"]


def test_a_lack_of_memory_names_the_file(tmp_path, monkeypatch):
    path = save(tmp_path / "large.png", picture(0)[..., 0])
    monkeypatch.setattr(Image.Image, "convert", lambda *_: bytearray(2**62))
    with pytest.raises(UbiasError, match=r"large\.png: there is not enough memory"):
        ImageFile.read(path)


def test_postscript_is_not_opened(tmp_path):
    with pytest.raises(UbiasError, match="not an image in a supported format"):
        ImageFile.read(save(tmp_path / "x.png", picture(0), format="EPS"))
