import numpy as np

from ubias_mm.engine.selection import default_rate, queues_by_class, quotas


def test_the_hardest_of_each_class_come_first():
    labels, losses = np.array([1, 0, 1, 0, 1, 0]), np.array([0.1, 0.5, 0.9, 0.7, 2.0, 0.2])
    usable = np.array([True, True, True, True, False, True])
    assert [queue.tolist() for queue in queues_by_class(labels, usable, losses)] == [
        [3, 1, 5],
        [2, 0],
    ]


def test_quotas_add_up_fit_their_classes_and_leave_none_out():
    random = np.random.default_rng(0)
    for _ in range(500):
        sizes = random.integers(1, 10 ** random.integers(1, 4), random.integers(2, 30))
        total = random.integers(1, sizes.sum() + 5)
        counts = quotas(sizes, total)
        assert counts.sum() == min(total, sizes.sum()) and (counts <= sizes).all()
        assert total < len(sizes) or counts.min() >= 1


def test_the_default_rate_falls_with_the_size():
    rates = [default_rate("cls", size, 450) for size in (300, 1800, 3000, 50_000, 10**6)]
    assert rates == [0.8, 0.5, 0.4, 0.1, 0.02]
