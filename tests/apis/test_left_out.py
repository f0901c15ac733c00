"""A release holds no original of a marked image, and no private output."""

import base64
import hashlib
import json
import pickle
import shutil
import stat
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support import answers_csv, picture, quick_fit, save, snapshot, write_folders
from ubias_mm import UbiasError, mark, probes
from ubias_mm.cli.summaries import of_release
from ubias_mm.datasets.release import require_private_place, write_private

COPY = "a copy of the split's images"


def marked_names(shapes, marked_shapes):
    after = snapshot(marked_shapes)
    return [name for name, digest in snapshot(shapes).items() if digest != after[name]]


@pytest.mark.parametrize("has_sketches", [True, False])
def test_whatever_holds_originals_is_left_out(shapes, key, marked_shapes, tmp_path, has_sketches):
    if not has_sketches:
        key = replace(key, index=replace(key.index, sketches=None, cleared_digests=None))
    data = shutil.copytree(shapes, tmp_path / "data")
    paths = sorted(data.glob("train/*/*.png"))
    pixels = np.stack([np.asarray(Image.open(path)) for path in paths])
    original = data / marked_names(shapes, marked_shapes)[0]
    encoded = base64.b64encode(original.read_bytes()).decode()
    for folder in (".git", "train/bar/.ipynb_checkpoints"):
        shutil.copytree(shapes / "train/bar", data / folder)
    (data / "small").mkdir()
    for number, path in enumerate(paths):
        Image.open(path).resize((24, 24)).save(data / f"small/{number}.jpg", quality=90)
    (data / "link").symlink_to(original)
    for kind in ("zip", "gztar"):
        shutil.make_archive(data / "all", kind, shapes)
    np.savez_compressed(data / "dump.npz", x=pixels.transpose(0, 3, 1, 2) / 255)
    (data / "dump.bin").write_bytes(b"\0" + pixels.tobytes())
    (data / "batch_1").write_bytes(pickle.dumps(pixels))
    np.savetxt(data / "pixels.csv", pixels.reshape(len(pixels), -1), "%d", ",")
    (data / "look.ipynb").write_text(json.dumps({"image/png": encoded}))
    (data / "page.html").write_text(f'<img src="data:image/png;base64,{encoded}">')
    (data / "MD5SUMS").write_text(hashlib.md5(original.read_bytes()).hexdigest())
    written = probes(tmp_path / "probes", key)
    shutil.copytree(tmp_path / "probes", data / "asked")
    shutil.copy(written[0], data / "renamed.png")
    answers_csv(data / "answers.csv", key)
    (data / "audit.html").write_text("<title>Dataset audit: detected</title>")
    (data / "journal").write_text('{"audit": {}}')
    bad = {path.name for path in data.iterdir()} - {"train", "test"}

    shutil.make_archive(data / "held-out", "zip", shapes / "test")
    np.save(data / "depth.npy", picture(0)[..., 0])
    (data / "README.md").write_text(f"Fingerprint: {key.fingerprint}")
    result = mark(data, tmp_path / "out", key)
    reasons = {entry.path: entry.reason for entry in result.left_out}
    assert reasons.keys() == bad | {"train/bar/.ipynb_checkpoints"}
    assert reasons["small"] == reasons["all.tar.gz"] == reasons["dump.npz"] == COPY
    kept = {name: snapshot(data)[name] for name in ("held-out.zip", "depth.npy", "README.md")}
    assert snapshot(tmp_path / "out") == snapshot(marked_shapes) | kept
    assert ".git (version control)" in of_release(result)


def test_a_later_copy_in_another_split_gets_the_marked_bytes(shapes, key, marked_shapes, tmp_path):
    data, name = shutil.copytree(shapes, tmp_path / "data"), marked_names(shapes, marked_shapes)[0]
    shutil.copy(data / name, data / "test/bar/copy.png")
    assert mark(data, tmp_path / "out", key).left_out == []
    assert (tmp_path / "out/test/bar/copy.png").read_bytes() == (marked_shapes / name).read_bytes()


def test_fit_passes_over_images_with_a_copy_in_any_split(tmp_path):
    data = write_folders(tmp_path / "data/train", "abc").parent
    save(data / "val/a/exact.png", picture([0, 0]))
    save(data / "val/b/resaved.jpg", picture([1, 0]), quality=90)
    Image.open(data / "train/c/0.png").resize((48, 48)).save(data / "train/c/large.png")
    with pytest.warns(match=r"2 \(a copy in another split\), 2 \(near duplicate\)"):
        result = mark(data, tmp_path / "out", quick_fit(data, tmp_path / "key", rate=1))
    changed = {f"train/{name}/{number}.png" for name in "abc" for number in (1, 2, 3)}
    assert set(marked_names(data, tmp_path / "out")) == changed and not result.left_out


def test_private_output_is_refused_in_the_dataset_and_its_releases(shapes, key, marked_shapes):
    for place in (shapes / "probes", shapes / "test/bar/x", marked_shapes / "new/probes"):
        with pytest.raises(UbiasError, match="would be published"):
            probes(place, key)
        assert not place.exists()
    require_private_place(shapes.parent / "report.html", key)


def test_a_segmentation_dataset_is_recognised_too(voc, seg_key):
    with pytest.raises(UbiasError, match="would be published"):
        require_private_place(voc / "report.html", seg_key)
    require_private_place(voc.parent / "report.html", seg_key)


def test_private_output_is_for_its_owner_alone(key, tmp_path):
    (tmp_path / "probes").mkdir(0o755)
    probes(tmp_path / "probes", key)
    write_private(tmp_path / "answers", b"secret")
    with pytest.raises(UbiasError, match="nothing was written"):
        write_private(tmp_path / "probes", b"secret")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"probes": 0o700, "answers": 0o600}
