import itertools

import numpy as np
import pytest
from scipy.stats import binom

from tests.support import seeded_secret
from ubias_mm.watermark import permutation_test
from ubias_mm.watermark.assignment import Assignment, group_classes
from ubias_mm.watermark.permutation_test import NullDistribution, score_table

SECRET = seeded_secret(0)


@pytest.mark.parametrize(
    ("marks", "groups", "each"), [(6, 6, 1), (7, 3, 1), (7, 2, 3), (7, 3, 2), (5, 2, 1)]
)
@pytest.mark.parametrize("levels", [2, 65])
def test_p_value_equals_enumeration(marks, groups, each, levels):
    random = np.random.default_rng([marks, groups, levels])
    scores = random.integers(levels, size=(marks, groups))
    assignments = list(itertools.permutations(range(marks), groups * each))
    totals = np.array([sum(scores[m, i // each] for i, m in enumerate(a)) for a in assignments])
    null = NullDistribution(scores, each, SECRET)
    for index in [totals.argmax(), totals.argmin(), *random.integers(len(totals), size=20)]:
        group_marks = np.reshape(assignments[index], (groups, each))
        assert null.p_value(group_marks) == pytest.approx((totals >= totals[index]).mean())


def test_scores_are_rounded_down_square_roots():
    assert score_table(np.array([[0, 1, 2, 4]]), np.array([4])).tolist() == [[0, 32, 45, 64]]


def test_a_class_given_to_both_signs_of_a_mark_counts_for_less():
    votes = np.array([[4, 0], [4, 0], [4, 0], [0, 4], [1, 0]])
    scores = score_table(votes, np.full(5, 4), opposite_weight=0.5)
    assert scores.tolist() == [[64, 32], [64, 32], [96, 0], [0, 96], [48, 32]]


def test_handicaps_are_taken_off_but_break_no_tie_among_all_the_marks():
    votes, handicaps = np.array([[4, 0, 1], [1, 0, 1]]), np.array([[40, 9, 0], [0, 0, 9]])
    scores = score_table(votes, np.full(2, 4), handicaps=handicaps)
    assert scores.tolist() == [[0, 0, 0], [8, 0, 0]]


def test_a_class_that_is_never_answered_still_raises_the_least_p_value():
    scores = score_table(np.array([[4, 0], [0, 0], [1, 0], [0, 0]]), np.full(4, 4), 0.5)
    assert NullDistribution(scores, 1, SECRET).min_p_value == 1 / 4


@pytest.mark.parametrize("groups", [10, 20])
def test_ties_count_against_detection(groups):
    null = NullDistribution(np.full((20, groups), 14), 1, SECRET)
    assert null.p_value(np.arange(groups)[:, None]) == 1


@pytest.mark.parametrize("lift", [0, 8, 16, 30, 60])
def test_sampling_comes_close_to_the_exact_tail_and_repeats(lift, monkeypatch):
    scores = np.random.default_rng(lift).integers(25, size=(20, 10)) + lift * np.eye(
        20, 10, dtype=int
    )
    identity = np.arange(10)[:, None]
    exact = NullDistribution(scores, 1, SECRET).p_value(identity)
    monkeypatch.setattr(permutation_test, "MOST_EXACT_STATES", 1)
    first, second = (NullDistribution(scores, 1, SECRET) for _ in range(2))
    assert not first.exact
    assert first.p_value(identity) == second.p_value(identity)
    assert first.p_value(identity) == pytest.approx(exact, rel=0.3)


def answers_of(model, random, classes):
    """(marks, carriers) labels from a model that knows nothing of the assignment."""
    shape = (20, 18)
    if model == "constant":
        return np.full(shape, random.integers(classes))
    if model == "random":
        return random.integers(classes, size=shape)
    if model == "biased":
        return random.choice(classes, shape, p=random.dirichlet(np.full(classes, 0.3)))
    favourites = random.integers(classes, size=(20, 1))
    return np.where(random.random(shape) < 0.9, favourites, random.integers(classes, size=shape))


@pytest.mark.parametrize("classes", [2, 3, 10, 1000])
@pytest.mark.parametrize("model", ["constant", "random", "biased", "mark-sensitive"])
def test_false_accusations_are_no_commoner_than_alpha(model, classes):
    random, groups = np.random.default_rng(classes), group_classes(range(classes), classes, 20)
    p_values = []
    for suspect in range(6):
        answered = groups[answers_of(model, random, classes)]
        votes = np.array([np.bincount(row, minlength=groups.max() + 1) for row in answered])
        keys = [Assignment.draw(seeded_secret((suspect, n)), groups, 20) for n in range(500)]
        handicaps = random.integers(20, size=votes.shape) if suspect > 2 else None
        scores = score_table(votes, votes.sum(axis=1), suspect % 2 / 2, handicaps)
        null = NullDistribution(scores, keys[0].marks_per_group, seeded_secret(suspect))
        p_values += [null.p_value(key.group_marks) for key in keys]
    for alpha in (0.5, 0.1, 0.01, 0.001, 1e-5):
        assert (np.array(p_values) <= alpha).sum() <= binom.ppf(0.9999, len(p_values), alpha)
    if model != "constant":
        assert min(p_values) < 0.01, "a test that never rejects would pass trivially"
