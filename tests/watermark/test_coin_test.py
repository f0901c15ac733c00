from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from ubias_mm.watermark.coin_test import LEAST_P_VALUE, CoinTest
from ubias_mm.watermark.evidence import combine


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_counting_every_draw(seed):
    random = np.random.default_rng(seed)
    test = CoinTest(random.standard_cauchy(9) * random.integers(2, size=9))
    draws = np.array(list(product((0, 1), repeat=9)))
    sums = (2 * draws - 1) @ test.steps
    for coins, total in zip(draws, sums, strict=True):
        assert test.p_value(coins) == pytest.approx((sums >= total).mean())


def test_equal_preferences_give_the_binomial_tail():
    coins = np.arange(1000) < 700
    assert CoinTest(np.ones(1000)).p_value(coins) == pytest.approx(binom.sf(699, 1000, 0.5))


def test_ties_count_against_detection_and_nothing_underflows():
    assert CoinTest(np.zeros(50)).p_value(np.ones(50)) == 1
    assert CoinTest(np.ones(1750)).p_value(np.ones(1750)) == LEAST_P_VALUE
    assert combine([LEAST_P_VALUE, 1e-20]) > 0


def test_the_combination_of_two_uniform_p_values_is_uniform():
    combined = np.array(list(map(combine, np.random.default_rng(0).random((200_000, 2)).tolist())))
    for level in (0.15, 0.05, 0.01, 0.001):
        least, most = binom.interval(0.9999, len(combined), level)
        assert least <= (combined <= level).sum() <= most
    assert combine([0.003]) == 0.003 and combine([0.5, 0.2]) == 1
