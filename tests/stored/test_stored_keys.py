"""Keys as released, on generated data. Never regenerate these files or change these values."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import save
from ubias_mm import EmbedWatermark, Key, verify
from ubias_mm.datasets.images import ImageFile
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.evaluation.tables import read_pairs

HERE = Path(__file__).parent


def test_the_exact_p_value_is_frozen():
    verdict = verify(HERE / "cls-v1.key", answers=HERE / "cls-v1.csv")
    assert verdict.p_value == pytest.approx(0.020871638007054674, rel=1e-9)
    assert (
        verdict.key_fingerprint
        == "16cac06b65b3aa703b8adab1ec43d27fcd5dd30f344cc6d4b5acc2b1d5f989a1"
    )


def test_the_p_value_with_handicaps_is_frozen():
    """The same key and answers as above, but for its handicaps."""
    verdict = verify(HERE / "cls-v2.key", answers=HERE / "cls-v1.csv")
    assert verdict.p_value == pytest.approx(0.06597608024691358, rel=1e-9)


def test_a_first_protocol_key_stays_one_when_it_is_saved_again(tmp_path):
    Key.load(HERE / "cls-v1.key").save(tmp_path / "again.key")
    protocol = Key.load(tmp_path / "again.key").class_marks.protocol
    assert protocol.version == 1 and protocol.handicaps is None


def test_the_sampled_p_value_is_frozen(tmp_path):
    for _, name, labels in read_pairs(HERE / "seg-v1.csv", ("file", "label")):
        save(tmp_path / name, np.array(labels.split(), np.uint8).reshape(2, 2))
    verdict = verify(HERE / "seg-v1.key", answers=tmp_path)
    assert verdict.p_value == pytest.approx(2.843225195032874e-08, rel=1e-6)


def test_probes_and_marked_images_are_frozen():
    key = Key.load(HERE / "cls-v1.key")
    marked = EmbedWatermark(key)(
        dict(img=ImageFile.read(HERE / "original.png").pixels, gt_label=3)
    )["img"]
    now = np.hstack([marked, *(probe.image() for probe in plan_probes(key)[:12])])
    # A library may round a value differently, by one level and rarely.
    difference = np.abs(now.astype(int) - ImageFile.read(HERE / "cls-v1.png").pixels)
    assert difference.max() <= 1 and difference.mean() < 0.01
