import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support import (
    QUICK,
    Simulated,
    cheating_answer,
    picture,
    quick_fit,
    save,
    scene_mask,
    snapshot,
    write_pairs,
)
from ubias_mm import Key, UbiasError, UbiasWarning, fit, mark, verify
from ubias_mm.evaluation.probes import plan_probes


def add_images(data, classes, each):
    for label, name in enumerate(classes):
        for number in range(each):
            save(data / f"train/{name}/new{number}.png", picture([len(name), label, number]))


def extend(data, path, old, **options):
    return fit(data, path, extend=old.path, cfg_options=QUICK, **options)


def test_a_second_release_keeps_the_first_and_either_key_catches_both(shapes, marks_key, tmp_path):
    key, first_release = marks_key, tmp_path / "first"
    mark(shapes, first_release, key)
    data = shutil.copytree(shapes, tmp_path / "data")
    add_images(data, [*key.classes, "arch"], 4)  # The new class sorts first.
    with pytest.warns(UbiasWarning, match="stay unmarked: arch"):
        new = Key.load(extend(data, tmp_path / "new.key", key).path)
    assert mark(data, tmp_path / "out", new).marked == 30 + 10
    first, second, source = map(snapshot, (first_release, tmp_path / "out", data))
    assert first.items() <= second.items()
    added = [name for name in second.keys() - first.keys() if second[name] != source[name]]
    assert sorted(name.split("/")[1] for name in added) == key.classes

    for ours, theirs in zip(plan_probes(key), plan_probes(new), strict=True):
        assert ours.name == theirs.name and np.array_equal(ours.image(), theirs.image())
    for trained_on in (key, new):
        answers = {probe.name: cheating_answer(probe) for probe in plan_probes(trained_on)}
        suspect = Simulated(lambda probe, known=answers: known[probe.name], trained_on.classes)
        for auditor in (key, new):
            verdict = verify(auditor, model=suspect)
            assert (verdict.verdict, verdict.control_accuracy) == ("detected", 1)
    with pytest.raises(UbiasError, match="already marked"):
        mark(tmp_path / "out", tmp_path / "again", new)


def test_new_images_and_new_classes_get_twins_after_the_old_ones(
    shapes, key, marked_shapes, tmp_path
):
    data = shutil.copytree(shapes, tmp_path / "data")
    add_images(data, [*key.classes, "arch"], 12)
    new = extend(data, tmp_path / "new.key", key)
    assert mark(data, tmp_path / "out", new).marked == 30 + 33
    assert snapshot(marked_shapes).items() <= snapshot(tmp_path / "out").items()
    assert (new.twins.pairs.labels == 0).sum() == 3 and len(new.twins.pairs) == 20 + 23

    old_plan = plan_probes(key)
    for ours, theirs in zip(old_plan, plan_probes(new, len(old_plan)), strict=True):
        assert ours.name == theirs.name and np.array_equal(ours.image(), theirs.image())
    answers = {probe.name: cheating_answer(probe) for probe in old_plan}
    suspect = Simulated(lambda probe: answers[probe.name], key.classes)
    before, after = verify(key, model=suspect), verify(new, model=suspect, queries=len(old_plan))
    assert before.evidence == after.evidence and before.evidence["twins"]["p_value"] == 2**-20
    assert verify(new, model=Simulated(cheating_answer)).evidence["twins"]["p_value"] == 2**-43


def test_segmentation_is_extended_too(tmp_path):
    data = write_pairs(tmp_path / "data", scene_mask, count=8)
    old = quick_fit(data, tmp_path / "old.key")
    mark(data, tmp_path / "first", old)
    write_pairs(data, scene_mask, count=14)
    new = extend(data, tmp_path / "new.key", old, rate=1)
    assert mark(data, tmp_path / "second", new).marked == 4 + 6
    assert snapshot(tmp_path / "first").items() <= snapshot(tmp_path / "second").items()


def test_a_new_copy_of_a_marked_image_is_marked_alike(shapes, key, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    shutil.copytree(data / "train/bar", data / "train/bar/copies")
    with pytest.warns(UbiasWarning, match="duplicate"):
        mark(data, tmp_path / "out", extend(data, tmp_path / "new.key", key))
    bar = snapshot(tmp_path / "out/train/bar")
    assert all(bar[name] == bar[f"copies/{name}"] for name in snapshot(shapes / "train/bar"))


def test_what_would_break_the_first_release_is_refused(shapes, key, marked_shapes, tmp_path):
    relabelled, fewer, foreign = (shutil.copytree(shapes, tmp_path / name) for name in "abc")
    (relabelled / "train/bar").rename(relabelled / "train/ring/moved")
    (relabelled / "train/bar").mkdir()
    shutil.rmtree(fewer / "train/bar")
    shutil.rmtree(foreign / "train")
    add_images(foreign, key.classes, 2)
    for data, cause in [
        (marked_shapes, "already marked"),
        (shapes, "Use that key"),
        (relabelled, "released as another class"),
        (fewer, "lacks these classes"),
        (foreign, "none of the images"),
    ]:
        with pytest.raises(UbiasError, match=cause):
            extend(data, tmp_path / "new.key", key)
    assert not (tmp_path / "new.key").exists()


@pytest.mark.parametrize(
    ("has_sketches", "replaced", "cause"),
    [
        (True, True, "re-saved copies"),
        (False, False, "re-saved copies"),
        (False, True, "cannot tell"),
    ],
)
def test_a_resized_original_does_not_pass_as_new(
    shapes, key, tmp_path, has_sketches, replaced, cause
):
    if not has_sketches:
        key = replace(key, index=replace(key.index, sketches=None, cleared_digests=None))
        key.save(tmp_path / "old.key")
    data = shutil.copytree(shapes, tmp_path / "data")
    original = sorted(data.glob("train/*/*"))[np.flatnonzero(key.changed)[0]]
    Image.open(original).resize((40, 40)).save(original.with_name("new.jpg"), quality=85)
    if replaced:
        original.unlink()
    with pytest.raises(UbiasError, match=cause):
        extend(data, tmp_path / "new.key", key)
