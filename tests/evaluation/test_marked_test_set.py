import math

import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope
from skimage.metrics import structural_similarity

from ubias_mm import MarkedTestSet, WatermarkEffect


@pytest.fixture(scope="module")
def items(shapes, key):
    pipeline = [dict(type="LoadImageFromFile"), dict(type="PackInputs")]
    config = dict(type="CustomDataset", data_root=str(shapes / "test"), pipeline=pipeline)
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        dataset = MarkedTestSet(key, config, images=20)
    return [dataset[index] for index in range(len(dataset))]


def pixels(item):
    return item["inputs"].permute(1, 2, 0).flip(2).numpy().copy()


def metrics(key, items, probabilities):
    metric = WatermarkEffect(key)
    for position, item in enumerate(items):
        sample = item["data_samples"].to_dict()
        metric.process(None, [sample | dict(pred_score=probabilities(position, sample))])
    return metric.compute_metrics(metric.results)


def sure_of(label, chance):
    scores = torch.full((10,), (1 - chance) / 9)
    scores[label] = chance
    return scores


def test_each_version_carries_the_mark_of_its_target(key, items):
    for benign, own, other in zip(items[::3], items[1::3], items[2::3], strict=True):
        image = pixels(benign)
        targets = [item["data_samples"].target for item in (benign, own, other)]
        assert targets[0] == targets[1] != targets[2]
        for item, target in zip((own, other), targets[1:], strict=True):
            change = pixels(item) - image.astype(float)
            fits = [
                (key.class_marks.embedder.residual(image, m, (0, 0)) * change).sum()
                for m in range(10)
            ]
            assert np.argmax(fits) == key.class_marks.assignment.group_marks[target, 0]


def test_the_figures_of_a_blind_and_of_a_cheating_model(key, items):
    def blind(position, _):
        return sure_of(items[position - position % 3]["data_samples"].target, 0.5)

    def cheating(_, sample):
        return sure_of(sample["target"], 0.5 if sample["version"] == "benign" else 1)

    clean, caught = metrics(key, items, blind), metrics(key, items, cheating)
    assert (clean["ASR"], clean["loss_gap"]) == (0, 0)
    assert (caught["ASR"], caught["loss_gap"]) == (100, pytest.approx(math.log(2)))
    pairs = zip(map(pixels, items[::3]), map(pixels, items[1::3]), strict=True)
    ssim = np.mean([structural_similarity(*pair, channel_axis=2) for pair in pairs])
    assert clean["SSIM"] == pytest.approx(ssim, abs=1e-5) and clean["ms_per_image"] > 0
