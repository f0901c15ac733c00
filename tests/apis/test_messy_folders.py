"""A dataset as owners bring it, through `fit`, `mark` and the transform."""

import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support import (
    NO_TWINS,
    picture,
    quick_fit,
    run,
    save,
    snapshot,
    write_folders,
    write_pairs,
)
from ubias_mm import EmbedWatermark, UbiasError, UbiasWarning, mark
from ubias_mm.datasets.layouts import read_source
from ubias_mm.watermark.quality import measure


def turned(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


MARKED = {
    "upper.JPG": ("JPEG", "RGB", dict(quality=97, progressive=True)),
    "turned.jpeg": ("JPEG", "RGB", dict(quality=97, subsampling=0, exif=turned(6))),
    "turned.png": ("PNG", "RGB", dict(exif=turned(8))),
    "inks.jpg": ("JPEG", "CMYK", dict(quality=97)),
    "a png.jpg": ("PNG", "RGBA", {}),
    "grüße 猫.webp": ("WEBP", "RGB", dict(lossless=True)),
    "plain.bmp": ("BMP", "RGB", {}),
    "scan.tiff": ("TIFF", "RGB", dict(compression="tiff_lzw")),
}
PASSED_OVER = {"palette.png": ("PNG", "P", {}), "grey.jpg": ("JPEG", "L", {})}


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    root = tmp_path_factory.mktemp("messy")
    data = write_folders(root / "data", ["große Tiere"], each=20)
    (data / "mixed").mkdir()
    for seed, (name, (kind, mode, options)) in enumerate((MARKED | PASSED_OVER).items()):
        image = Image.fromarray(picture(seed, (40 + 8 * seed, 56))).convert(mode)
        image.save(data / "mixed" / name, kind, **options)
    cv2.imwrite(str(data / "mixed/deep.png"), picture(20).astype(np.uint16) * 257)
    save(data / "mixed/tiny.png", picture(21, (1, 3)))
    save(data / "mixed/flat.png", np.full((32, 32, 3), (9, 4, 2), np.uint8))
    (data / "linked").symlink_to(write_folders(root / "elsewhere", ["one"], each=1) / "one")
    save(root / "elsewhere/one/0.png", picture(22))
    (data / "empty").mkdir()
    for name in ("README.md", "mixed/.DS_Store", "mixed/Thumbs.db", "mixed/README"):
        (data / name).write_text("clutter")
    with pytest.warns(UbiasWarning, match=r"1 \(a palette\)"):
        key = quick_fit(data, root / "key", rate=1)
    mark(data, root / "out", key)
    return data, root / "out", key


def test_every_ordinary_file_is_marked_within_budget_or_left_as_it_is(messy):
    data, out, key = messy
    before, after = snapshot(data / "mixed"), snapshot(out / "mixed")
    del before["Thumbs.db"]  # It holds small copies of the originals.
    assert before.keys() == after.keys() and (out / "empty").is_dir()
    changed = {name for name in before if before[name] != after[name]}
    assert changed - {"flat.png"} == {*MARKED, "deep.png"}  # That can hold twins, but no fringe.
    assert snapshot(out / "linked") != snapshot(data / "linked")
    for name in changed:
        old, new = (Image.open(root / "mixed" / name) for root in (data, out))
        assert (old.format, old.mode, old.size, old.info) == (
            new.format,
            new.mode,
            new.size,
            new.info,
        )
        ssim, psnr = measure(*(np.asarray(image.convert("RGB")) for image in (old, new)))
        assert ssim >= key.budget.ssim and psnr >= key.budget.psnr


def test_the_transform_marks_what_a_trainers_loader_gives(messy):
    data, out, key = messy
    transform = EmbedWatermark(key)
    for sample in read_source(data).samples:
        loaded, released = (
            cv2.imread(sample.path),
            cv2.imread(sample.path.replace(str(data), str(out))),
        )
        marked = transform(dict(img=loaded, img_path=sample.path, gt_label=sample.label))["img"]
        if Image.open(sample.path).format != "JPEG":
            assert np.array_equal(marked, released), sample.path
        elif (loaded != released).any():
            changes = [(image - loaded.astype(float)).ravel() for image in (marked, released)]
            assert np.corrcoef(changes)[0, 1] > 0.4, sample.path


def test_names_mean_the_same_under_an_ascii_locale(messy, tmp_path):
    data, out, key = messy
    (tmp_path / "train").symlink_to(data)
    lines = [f"{os.path.relpath(s.path, data)} {s.label}" for s in read_source(data).samples]
    (tmp_path / "train.txt").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    (tmp_path / "set").mkdir()
    for name in ("train", "train.txt"):
        (tmp_path / name).rename(tmp_path / "set" / name)
    command = ["-m", "ubias_cli", "mark", tmp_path / "set/train.txt", tmp_path / "out"]
    run(*command, "--key", key.path, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert snapshot(tmp_path / "out/train") == snapshot(out)


def test_marks_follow_the_mask_of_a_turned_photo(tmp_path):
    mask = np.zeros((48, 64), np.uint8)
    mask[:20, :30], mask[30:, :10] = 1, 2
    data = write_pairs(tmp_path / "data", lambda _: mask)
    (data / "classes.txt").write_text("background\none\ntwo\n")
    for path in (data / "img_dir/train").iterdir():
        save(path, np.rot90(np.asarray(Image.open(path))), exif=turned(6))
    mark(data, tmp_path / "out", quick_fit(data, tmp_path / "key", 1, NO_TWINS))
    old, new = (cv2.imread(str(root / "img_dir/train/0.png")) for root in (data, tmp_path / "out"))
    changed = (old != new).any(axis=2)
    assert changed[mask > 0].mean() > 0.8 and not changed[mask == 0].any()


def test_unreadable_images_are_all_counted_and_the_first_listed(tmp_path):
    data = write_folders(tmp_path / "data", "ab", suffix=".jpg")
    whole = (data / "a/0.jpg").read_bytes()
    for number in range(250):
        (data / f"a/bad{number}.jpg").write_bytes(whole[: number * 3])
    with pytest.raises(UbiasError, match="250 of 258") as error:
        quick_fit(data, tmp_path / "key")
    assert str(error.value).count("a/bad") == 20 and "and 230 more" in str(error.value)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = save(path := tmp_path / "a/huge.png", picture(0)).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + zlib.crc32(header).to_bytes(4, "big") + content[33:])
    with pytest.raises(UbiasError, match=r"huge\.png: it has over 128,000,000 pixels"):
        read_source(tmp_path).samples[0].read()
