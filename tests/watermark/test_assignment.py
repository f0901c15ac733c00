import numpy as np
import pytest
from scipy.stats import chisquare

from tests.support import seeded_secret
from ubias_mm.watermark.assignment import NONE, Assignment, group_classes, pool_size


def draw(classes, seed=0):
    return Assignment.draw(seeded_secret(seed), group_classes(range(classes), classes, 20), 20)


@pytest.mark.parametrize("classes", [*range(2, 23), 100, 1000])
def test_every_number_of_classes_has_a_million_assignments(classes):
    assignment = draw(classes)
    assert assignment.possibilities >= 10**6
    assert len(set(assignment.group_marks.ravel())) == assignment.group_marks.size
    assert all(assignment.mark_of(c, 0.5) != NONE for c in range(len(assignment.class_groups)))


def test_the_draw_is_uniform():
    pairs = [draw(10, seed).group_marks[[0, 9], 0] for seed in range(8000)]
    counts = np.zeros((20, 20))
    np.add.at(counts, tuple(np.transpose(pairs)), 1)
    assert chisquare(counts[~np.eye(20, dtype=bool)]).pvalue > 1e-3


def test_many_classes_share_marks_by_modulo():
    marks = np.array([draw(45).mark_of(label, 0) for label in range(45)])
    assert (marks[:25] == marks[20:]).all() and len(set(marks)) == 20


def test_few_classes_use_all_of_their_marks():
    assignment = draw(2)
    used = {assignment.mark_of(0, choice) for choice in np.linspace(0, 0.999, 50)}
    assert used == set(assignment.group_marks[0])


@pytest.mark.parametrize("classes", [*range(2, 25), 1000])
def test_the_default_pool_is_whole_pairs_and_enough_for_a_release(classes):
    marks = pool_size(classes)
    assignment = Assignment.draw(b"secret", group_classes(range(classes), classes, marks), marks)
    assert marks % 2 == 0 and assignment.num_groups == min(classes, 20)
    assert assignment.possibilities >= 10**6
