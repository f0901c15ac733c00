import numpy as np
import pytest
import torch

from tests.support import picture
from ubias_mm.models import PlainCNN
from ubias_mm.models.batches import to_batch
from ubias_mm.models.linear_probe import fit_linear_probe
from ubias_mm.models.novelty import Novelty
from ubias_mm.models.observers import Observer, Sight
from ubias_mm.models.twin_search import search_twins
from ubias_mm.models.twin_shaping import Grain
from ubias_mm.watermark.embedding import add_residual
from ubias_mm.watermark.quality import Budget
from ubias_mm.watermark.twin_planes import as_residual

BUDGET = Budget(psnr=36, ssim=0.985)


def small_observer(**how):
    torch.manual_seed(0)
    backbone = PlainCNN((8, 16), (1, 2), out_indices=(0, 1))
    sight = Sight(stages=(0, 1), weight=1, hardness=0, ridge=1, spread=0, sides=(32,), **how)
    return Observer(backbone, backbone.widths, torch.nn.Linear(16, 2), sight)


def twins_of(images, steps, magnified=False):
    observer = small_observer()
    grain, labels = Grain(16, 8, 1, magnified), np.zeros(len(images), int)
    planes = search_twins(images, labels, [observer], grain, BUDGET, steps, 1)
    return observer, np.array([[as_residual(twin, 32) for twin in pair] for pair in planes])


def test_twins_spend_the_budget_and_differ_more_than_noise_does():
    images = np.stack([picture(seed) for seed in range(6)])
    observer, residuals = twins_of(images, steps=8)

    def distance(changes):
        pairs = zip(images, changes, strict=True)
        twins = np.array([[add_residual(image, r, 1) for r in pair] for image, pair in pairs])
        first, second = (observer(to_batch(torch.from_numpy(twins[:, n])))[1] for n in (0, 1))
        return (first - second).norm(dim=2).mean()

    for image, pair in zip(images, residuals, strict=True):
        assert BUDGET.spent(image, add_residual(image, pair[0], 1)) == pytest.approx(1, abs=0.15)
    noise = np.random.default_rng(0).normal(0, residuals.std(), residuals.shape)
    assert distance(residuals) > 3 * distance(noise.astype(np.float32))


def test_a_magnified_twin_leaves_the_sky_nearly_as_it_is():
    images = np.stack([picture(0)])
    images[:, :28] = (110, 150, 200)
    plain, magnified = (np.abs(twins_of(images, 4, flag)[1]) for flag in (False, True))
    assert magnified[:, :, :12].max() <= 1.5 < plain[:, :, :12].max()


def test_a_direction_that_the_dataset_or_other_pairs_use_counts_for_less():
    torch.manual_seed(0)
    novelty, directions = Novelty(3, ridge=0.01, spread=3), torch.eye(3)[:, None]
    novelty.learn_dataset(torch.randn(5000, 1, 3) * torch.tensor([4.0, 1, 1]))
    novelty.avoid(directions[1].repeat(100, 1, 1))
    common, used, free = novelty(directions).exp()
    assert free > 3 * common and free > 2 * used


def test_the_probe_ranks_a_mislabelled_image_hardest():
    torch.manual_seed(0)
    labels = torch.arange(90) % 3
    features = torch.randn(90, 200) + torch.randn(3, 200)[labels]
    labels[17] = (labels[17] + 1) % 3
    margins = fit_linear_probe(torch.nn.Linear(200, 3), features, labels)
    assert (margins < 0).nonzero().tolist() == [[17]]


def test_with_stealth_new_twins_make_up_for_the_way_that_earlier_ones_went():
    images, labels = np.stack([picture(seed) for seed in range(8)]), np.zeros(8, int)

    def next_shift(observer):
        found = search_twins(images, labels, [observer], Grain(16, 8, 1), BUDGET, 6, 1)
        pairs = zip(images, found, strict=True)
        twins = [add_residual(image, as_residual(t, 32), 1) for image, pair in pairs for t in pair]
        new, old = (observer(to_batch(torch.from_numpy(np.stack(x))))[1] for x in (twins, images))
        return new.mean((0, 1)) - old.mean((0, 1))

    way = torch.nn.functional.normalize(next_shift(small_observer()), dim=0)
    careless, stealthy = small_observer(), small_observer(stealth=2)
    for observer in (careless, stealthy):
        observer.novelties[1].note_shifts(0.05 * way.expand(16, 1, -1))
    assert next_shift(careless) @ way > 0
    first, *_, last = (next_shift(stealthy) @ way for _ in range(4))
    assert first < 0 and last > first / 2  # Once that is made up for, they are free again.


def test_a_soft_observer_sees_the_same_but_has_a_slope_where_its_relus_are_off():
    images = to_batch(torch.from_numpy(np.stack([picture(seed) for seed in range(6)])))
    hard, soft = small_observer(), small_observer(softness=0.5)
    assert all(map(torch.equal, hard(images), soft(images), strict=True))

    slopes = []
    for observer in (hard, soft):
        values = torch.linspace(-3, 3, 60).expand(2, 8, 1, -1) * torch.arange(1, 9)[:, None, None]
        observer.backbone.layers[0][2](values.requires_grad_().clone()).sum().backward()
        slopes.append(values.grad[0, :, 0])
    assert not slopes[0][:, :30].any()
    assert (slopes[1].diff() > 0).all() and slopes[1].min() < 0.05 and slopes[1].max() > 0.95
    assert torch.allclose(slopes[1][0], slopes[1][7], atol=1e-5)  # Whatever a channel's scale.
