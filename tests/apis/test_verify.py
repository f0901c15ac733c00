import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from tests.support import (
    NO_TWINS,
    Simulated,
    cheating_answer,
    clean_answer,
    quick_fit,
    reassigned,
    scene_mask,
    write_folders,
)
from ubias_mm import UbiasError, verify
from ubias_mm.evaluation.answers import Answer
from ubias_mm.evaluation.audit import Audit
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.evaluation.tally import tally
from ubias_mm.watermark.evidence import combine
from ubias_mm.watermark.probe import Role


@pytest.mark.parametrize("key_name", ["marks_key", "seg_key"])
def test_a_cheat_is_detected_and_a_clean_model_is_not(request, key_name):
    key = request.getfixturevalue(key_name)
    cheat, clean = (verify(key, model=Simulated(a)) for a in (cheating_answer, clean_answer))
    assert (cheat.verdict, cheat.mean_class_accuracy) == ("detected", 1)
    least = combine([1 / kind.possibilities for kind in key.kinds])
    assert cheat.min_p_value == least <= cheat.p_value <= 1e-5
    assert clean.verdict == "not_detected" and (clean.p_value, clean.control_accuracy) == (1, 1)


def test_looks_share_alpha(marks_key):
    once, often = (verify(marks_key, model=Simulated(cheating_answer), looks=k) for k in (1, 1000))
    assert once.verdict == "detected"
    assert often.p_value == pytest.approx(once.p_value * 1000)
    assert often.verdict == "inconclusive" and "Too little evidence" in often.reason


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda probe: 3, "one label"),
        (lambda probe: None, "abstains"),
        (lambda probe: ord(probe.name[3]) % 10, "preprocessing"),
        (lambda probe: probe.name[:2], "label-map"),
    ],
)
def test_failing_the_controls_is_inconclusive_with_a_cause(key, answer, cause):
    verdict = verify(key, model=Simulated(answer))
    assert verdict.verdict == "inconclusive" and cause in verdict.reason


@pytest.mark.parametrize(("answer", "names"), [(0, None), ("b", None), (1, ["a", "b"])])
def test_one_answer_for_everything_is_inconclusive_on_two_classes(pair_key, answer, names):
    verdict = verify(pair_key, model=Simulated(lambda probe: answer, names))
    assert (verdict.verdict, verdict.p_value) == ("inconclusive", 1)
    assert "one label" in verdict.reason


def test_one_answer_for_everything_is_right_on_one_class_in_ten(key):
    assert verify(key, model=Simulated(lambda probe: 3)).control_accuracy == 0.1


@pytest.fixture(scope="module")
def pair_key(tmp_path_factory):
    root = tmp_path_factory.mktemp("pair")
    return quick_fit(write_folders(root / "data", "ab"), root / "key")


@pytest.mark.parametrize(("ours", "theirs"), [("NFC", "NFD"), ("NFD", "NFC"), ("NFC", "NFKD")])
def test_names_match_in_any_unicode_normal_form(key, ours, theirs):
    names = [f"cr\u00e8me \ufb01ne {number}" for number in range(10)]
    renamed = replace(key, classes=[unicodedata.normalize(ours, name) for name in names])
    stated = [unicodedata.normalize(theirs, name) for name in names]
    verdict = verify(renamed, model=Simulated(cheating_answer, stated))
    assert (verdict.verdict, verdict.class_matching) == ("detected", "by name")


def test_abstentions_count_as_misses(marks_key):
    def shy(probe):
        return None if probe.role is Role.MARKED and probe.picture % 2 else cheating_answer(probe)

    verdict = verify(marks_key, model=Simulated(shy))
    assert (
        verdict.unmatched_share == 0.5 and verdict.audit.findings["class_marks"].shares.max() == 0.5
    )
    assert (verdict.verdict, verdict.mean_class_accuracy) == ("detected", 0.5)


def test_classes_are_matched_by_name_by_map_or_from_the_controls(marks_key):
    order = np.random.default_rng(0).permutation(10)
    own = [marks_key.classes[label].upper() for label in order]
    place = order.argsort().tolist()
    expected = pytest.approx(1 / marks_key.class_marks.assignment.possibilities)
    many_to_one = {f"{name}{n}": name for name in marks_key.classes for n in range(3)}
    for method, suspect, label_map in [
        ("by name", Simulated(lambda p: place[cheating_answer(p)], own), None),
        ("from the controls", Simulated(lambda p: place[cheating_answer(p)]), None),
        ("from the controls", Simulated(lambda p: f"kind {cheating_answer(p)}"), None),
        (
            "by name and from the controls",
            Simulated(cheating_answer, ["line", *marks_key.classes[1:]]),
            None,
        ),
        (
            "by the label map",
            Simulated(lambda p: f"{marks_key.classes[cheating_answer(p)]}{p.picture % 3}"),
            many_to_one,
        ),
    ]:
        verdict = verify(marks_key, model=suspect, label_map=label_map)
        assert (verdict.verdict, verdict.class_matching) == ("detected", method)
        assert verdict.p_value == expected


def test_marked_probes_never_settle_the_matching(marks_key):
    """Under a matching fitted to them, these answers would be perfect."""

    def shifted(probe):
        return (cheating_answer(probe) + (probe.role is not Role.CONTROL)) % 10

    verdict = verify(marks_key, model=Simulated(shifted))
    assert verdict.verdict == "not_detected" and verdict.mean_class_accuracy == 0


@pytest.fixture(scope="module")
def numbered_key(tmp_path_factory):
    root = tmp_path_factory.mktemp("numbered")
    return quick_fit(
        write_folders(root / "data", map(str, range(1, 21))), root / "key", 0.5, NO_TWINS
    )


def test_timms_natural_class_order_is_recognised(numbered_key):
    def natural(probe):
        return int(numbered_key.classes[cheating_answer(probe)]) - 1

    verdict = verify(numbered_key, model=Simulated(natural))
    assert verdict.verdict == "detected" and "natural" in verdict.class_matching


@pytest.mark.parametrize(("known", "expected"), [(10, "detected"), (3, "inconclusive")])
def test_a_model_that_knows_only_some_classes(numbered_key, known, expected):
    subset = list(range(1, 20, 2))[:known]

    def answer(probe):
        label = cheating_answer(probe)
        return subset.index(label) if label in subset else probe.picture % known

    names = [numbered_key.classes[label] for label in subset]
    verdict = verify(numbered_key, model=Simulated(answer, names))
    assert verdict.verdict == expected and verdict.control_accuracy == 1
    assert (verdict.min_p_value > 1e-5) == (expected == "inconclusive")


def perfect_segmenter(probe):
    """Gives each carrier one fixed mask, as a model that only sees the objects would."""
    return probe.subject() if probe.role is Role.CONTROL else scene_mask(probe.picture)


def shape_guesser(probe):
    """Finds where the probe was changed most, and names a class from that shape alone."""
    if probe.role is Role.CONTROL:
        return probe.subject()
    change = np.abs(
        probe.image().astype(int) - probe.key.class_marks.protocol.carriers[probe.picture]
    )
    shape = change.sum(axis=2) > 20
    return shape * (1 + shape.sum() % 3)


@pytest.mark.parametrize("segmenter", [perfect_segmenter, shape_guesser])
def test_clean_segmenters_are_not_accused_over_many_keys(seg_key, segmenter):
    plan = plan_probes(seg_key)
    tallies = [tally(probe, Answer(segmenter(probe))) for probe in plan]
    p_values = np.array([Audit(reassigned(seg_key, n), plan, tallies).p_value for n in range(300)])
    # Answers that ignore the marks tie every assignment. Others must spread their p-values.
    assert (p_values.min() < 0.05) if segmenter is shape_guesser else (p_values == 1).all()
    for alpha in (0.1, 0.01, 1e-5):
        assert (p_values <= alpha).sum() <= binom.ppf(0.9999, len(p_values), alpha)


@pytest.mark.parametrize("options", [dict(alpha=0), dict(alpha=0.5), dict(looks=0)])
def test_settings_that_would_accuse_anyone_are_refused(key, options):
    with pytest.raises(UbiasError, match="--alpha"):
        verify(key, model=Simulated(clean_answer), **options)
