import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from ubias_mm.evaluation.answers import Answer, Scores, probabilities

# The first row alone would pass for probabilities.
LOGITS = np.array([[0.5, 0.3, 0.2, 0.0], [9.0, -2.0, 1.0, 3.0], [-1.0, 4.0, 0.0, 2.0]])
SHARES = softmax(LOGITS, axis=1)


def converted(rows):
    answers = [Answer(0, Scores(range(len(row)), np.asarray(row))) for row in rows]
    return np.array([scores.values for scores in probabilities(answers)])


@pytest.mark.parametrize(
    "rows", [LOGITS, LOGITS + 5, LOGITS - 50, log_softmax(LOGITS, axis=1), SHARES, 100 * SHARES]
)
def test_every_scale_gives_the_same_probabilities(rows):
    np.testing.assert_allclose(converted(rows), SHARES, rtol=1e-12)


@pytest.mark.parametrize("scale", [np.log, lambda p: p, lambda p: 100 * p])
@pytest.mark.parametrize("k", [1, 2])
def test_a_top_k_list_keeps_the_share_that_it_leaves_out(scale, k):
    top = np.sort(SHARES)[:, : -k - 1 : -1]
    np.testing.assert_allclose(converted(scale(top)), top, rtol=1e-12)


def test_a_quantised_softmax_is_not_taken_for_logits():
    np.testing.assert_allclose(converted(np.round(255 * SHARES)), SHARES, atol=0.005)


def test_precision_is_kept_near_0_and_1():
    assert converted(np.float32([[300, 0], [0, -1]]))[0, 1] == pytest.approx(np.exp(-300), abs=0)
    assert 1 - converted(np.float32([[1, 1e-10]]))[0, 0] == pytest.approx(1e-10, rel=1e-4, abs=0)


def test_answers_without_scores():
    assert probabilities([Answer(1), Answer(None), Answer(np.zeros((2, 2)))]) is None
    scores = Scores(["a", "b"], np.array([0.75, 0.25]))
    assert probabilities([Answer("a", scores), Answer("b"), Answer(None)]) == [
        scores,
        Scores(["b"], np.ones(1)),
        Scores([], np.zeros(0)),
    ]
