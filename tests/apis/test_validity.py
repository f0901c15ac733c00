"""Clean models' answers are held fixed, and the secret draws are made again and again."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from tests.support import QUICK, picture, quick_fit, save, seeded_secret, snapshot
from ubias_mm import UbiasWarning, fit, mark, probes
from ubias_mm.evaluation.answers import Answer, Scores
from ubias_mm.evaluation.audit import Audit
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.evaluation.tally import tally
from ubias_mm.watermark import twins
from ubias_mm.watermark.assignment import Assignment
from ubias_mm.watermark.copies import Attribution
from ubias_mm.watermark.evidence import combine
from ubias_mm.watermark.permutation_test import least_p_value
from ubias_mm.watermark.probe import Role

DRAWS = 4000
WEIGHTS = np.random.default_rng(0).normal(0, 0.01, (32 * 32 * 3, 10))


def logits(probe):
    return (probe.image().ravel() - 110.0) @ WEIGHTS


def linear_scores(probe):
    return Answer(int((values := logits(probe)).argmax()), Scores(range(10), values))


def linear_labels(probe):
    return Answer(int(logits(probe).argmax()))


def rounded_scores(probe):
    values = np.exp(logits(probe) / 5)
    return Answer(int(values.argmax()), Scores(range(10), np.round(values / values.sum(), 1)))


def constant(probe):
    return Answer(3, Scores(range(10), np.full(10, 0.1)))


def prefers_the_second_twin(probe):
    is_right = probe.role is not Role.TWIN or probe.twin == 1
    return Answer(probe.subject() % 10 if is_right else None)


def refuses_most_twins(probe):
    refused = probe.role is Role.TWIN and probe.twin != (probe.turn + probe.picture // 3) % 2
    return Answer(None) if refused else linear_scores(probe)


@pytest.fixture(scope="module")
def key_with_copies(shapes, tmp_path_factory):
    """Some images that have twins are in the dataset twice."""
    root = tmp_path_factory.mktemp("copies")
    data = shutil.copytree(shapes, root / "data")
    old = quick_fit(data, root / "old.key", 0.5)
    for name in old.classes[:5]:
        shutil.copytree(shapes / "train" / name, data / "train" / name / "again")
        for number in range(4):
            save(
                data / "train" / name / f"new{number}.png",
                picture([len(name), number, ord(name[1])]),
            )
    with pytest.warns(UbiasWarning, match="duplicate"):
        key = fit(data, root / "new.key", extend=old.path, cfg_options=QUICK)
    assert key.twins.changed(key).sum() > len(key.twins.pairs) + 10
    return key


@pytest.mark.parametrize(
    "model",
    [
        linear_scores,
        linear_labels,
        rounded_scores,
        constant,
        prefers_the_second_twin,
        refuses_most_twins,
    ],
)
def test_no_p_value_rejects_more_often_than_its_level(key_with_copies, model):
    key, plan = key_with_copies, plan_probes(key_with_copies)
    audit = Audit(key, plan, [tally(probe, model(probe)) for probe in plan], key.classes)
    # The null distributions depend on the answers alone, so they serve every draw.
    tests, asked = key.twins.coin_tests(audit.replies)
    digests = key.twins.pairs.digests[asked].tolist()
    nulls, marks = (
        key.class_marks.null_distributions(key, audit.replies),
        key.class_marks.assignment,
    )

    def p_values(secret):
        assignment = Assignment.draw(secret, marks.class_groups, marks.num_marks)
        copies = Attribution.of(tests, secret, digests, ())
        each = [least_p_value(nulls, assignment.group_marks)[0], copies.p_value]
        return [*each, combine(each)]

    assert p_values(key.secret) == [*(f.p_value for f in audit.findings.values()), audit.p_value]
    found = np.array([p_values(seeded_secret(seed)) for seed in range(1, DRAWS + 1)])
    for level in (0.3, 0.1, 0.01, 0.001, 1e-6):
        assert ((found <= level).sum(axis=0) <= binom.ppf(0.9999, DRAWS, level)).all()
    assert (found == 1).all() if model is constant else found.min() < 0.01


def test_a_suspect_that_saw_only_some_pairs_is_judged_by_those_it_learned(key_with_copies):
    key, plan = key_with_copies, plan_probes(key_with_copies)
    coins, likings = key.twins.coins(key), np.random.default_rng(0).normal(size=(999, 2))

    def answer(probe):
        if probe.role is not Role.TWIN:
            return linear_scores(probe)
        learned = 6 + (probe.twin == coins[probe.picture])
        margin = learned if probe.picture % 3 else 2 * likings[probe.picture, probe.twin]
        values = np.where(np.arange(10) == probe.subject(), margin, -1.0)
        return Answer(int(values.argmax()), Scores(range(10), values))

    tallies = [tally(probe, answer(probe)) for probe in plan]
    now, before = (
        Audit(version, plan, tallies, key.classes).findings["twins"].p_value
        for version in (key, replace(key, twins=replace(key.twins, version=2)))
    )
    assert now < 1e-8 and before > 1e-3


def test_probes_and_stored_twins_are_the_same_whatever_the_coins(shapes, tmp_path, monkeypatch):
    def run(name):
        key = quick_fit(shapes, tmp_path / f"{name}.key")
        probes(tmp_path / f"{name}-probes", key)
        mark(shapes, tmp_path / name, key)
        return key, snapshot(tmp_path / f"{name}-probes"), snapshot(tmp_path / name)

    key, first_probes, first_release = run("first")
    coins_of = twins.coins_of
    monkeypatch.setattr(twins, "coins_of", lambda *arguments: 1 - coins_of(*arguments))
    flipped, second_probes, second_release = run("second")
    assert key.fingerprint == flipped.fingerprint and first_probes == second_probes
    assert len(first_release.items() - second_release.items()) == len(key.twins.pairs) == 50
