import re
from collections import Counter

import numpy as np
import pytest

from tests.support import quick_fit, reassigned, snapshot
from ubias_mm import probes
from ubias_mm.datasets.layouts import read_source
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.watermark.probe import Role


@pytest.fixture(params=["key", "seg_key"])
def any_key(request):
    return request.getfixturevalue(request.param)


def test_probes_repeat_and_do_not_depend_on_the_assignment(any_key, tmp_path):
    written = probes(tmp_path / "a", any_key.path)
    probes(tmp_path / "b", reassigned(any_key, 1))
    files = snapshot(tmp_path / "a")
    assert files == snapshot(tmp_path / "b")
    assert len(files) == len(written) <= dict(cls=500 + 160, seg=200 + 72)[any_key.task]
    assert all(re.fullmatch(r"[a-z]{16}\.png", name) for name in files)
    assert not any(any_key.secret in path.read_bytes() for path in written)


def test_every_carrier_is_shown_with_every_mark(any_key):
    marked = [probe for probe in plan_probes(any_key) if probe.role is Role.MARKED]
    shown = Counter((probe.picture, probe.mark) for probe in marked)
    carriers, marks = (
        range(len(any_key.class_marks.protocol.carriers)),
        range(any_key.class_marks.assignment.num_marks),
    )
    assert shown == {(carrier, mark): 1 for carrier in carriers for mark in marks}


def test_controls_are_mixed_in(key):
    positions = [n for n, probe in enumerate(plan_probes(key)) if probe.role is Role.CONTROL]
    assert max(positions) - min(positions) > 250


def test_carriers_are_faded_sharper_and_upside_down_only_where_the_config_asks(
    shapes, key, tmp_path
):
    plain = quick_fit(shapes, tmp_path / "plain.key", 0.25, {"probes.carriers": None})
    originals = {sample.read().pixels.tobytes() for sample in read_source(shapes).samples}
    assert {carrier.tobytes() for carrier in plain.class_marks.protocol.carriers} <= originals
    before, after = plain.class_marks.protocol.carriers, key.class_marks.protocol.carriers[:, ::-1]
    assert np.ptp(after, axis=-1).mean() < 0.4 * np.ptp(before, axis=-1).mean()
    centred = [c.mean(-1) - c.mean((1, 2, 3))[:, None, None] for c in (before, after)]
    assert np.polyfit(centred[0].ravel(), centred[1].ravel(), 1)[0] == pytest.approx(1.5, abs=0.1)
