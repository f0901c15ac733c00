import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import pictures
from ubias_mm import UbiasError
from ubias_mm.evaluation.suspects.base import DatasetFacts
from ubias_mm.evaluation.suspects.function import FunctionSuspect
from ubias_mm.evaluation.suspects.mask_outputs import MaskReader

ROW = [0.125, 0.25, 0.625]
BY_INDEX, BY_NAME = dict(enumerate(ROW)), dict(zip("abc", ROW, strict=True))


def read(*outputs, classes="abc"):
    suspect = FunctionSuspect(lambda image: outputs[image[0, 0, 0]])
    suspect.dataset = DatasetFacts("cls", list(classes))
    return [
        (a.label, a.scores and dict(zip(a.scores.labels, a.scores.values, strict=True)))
        for a in suspect.answers(pictures(len(outputs)))
    ]


@pytest.mark.parametrize(
    ("output", "label", "scores"),
    [
        (np.array([2.0]), 2, None),
        (["c"], "c", None),
        ((None, 0.3), None, None),
        (torch.tensor([ROW], dtype=torch.bfloat16), 2, BY_INDEX),
        (np.reshape(ROW, (1, 3, 1, 1)), 2, BY_INDEX),
        ([10, 20, 70], 2, {0: 10, 1: 20, 2: 70}),
        (np.int8([1, 0, 2]), 2, {0: 1, 1: 0, 2: 2}),
        ((2, 0.625), 2, {2: 0.625}),
        ([0, 0.625], 0, {0: 0.625}),
        ((np.int64(2), np.float32(0.625)), 2, {2: 0.625}),
        ((0.625, 2), 2, {2: 0.625}),
        (("c", 0.625), "c", {"c": 0.625}),
        ((2, ROW), 2, BY_INDEX),
        (torch.tensor([ROW]).max(1), 2, {2: 0.625}),
        (torch.tensor([ROW]).topk(2), 2, {2: 0.625, 1: 0.25}),
        (BY_NAME, "c", BY_NAME),
        ({str(index): score for index, score in BY_INDEX.items()}, 2, BY_INDEX),
        (dict(logits=torch.tensor([ROW])), 2, BY_INDEX),
        (dict(label="c", score=0.625), "c", {"c": 0.625}),
        (dict(label="c", confidence=0.625, probabilities=ROW), "c", BY_NAME),
        (dict(labels=["c", "b"], scores=[0.625, 0.25]), "c", {"c": 0.625, "b": 0.25}),
        ([dict(label=name, score=score) for name, score in BY_NAME.items()], "c", BY_NAME),
        ([[dict(label="b", score=0.25), dict(label="c", score=1)]], "c", {"c": 1, "b": 0.25}),
        ([(2, 0.625), (1, 0.25)], 2, {2: 0.625, 1: 0.25}),
    ],
    ids=str,
)
def test_a_classifiers_output(output, label, scores):
    assert read(output) == [(label, scores)]


@pytest.mark.parametrize(
    ("output", "classes", "cause"),
    [
        ([2, 0, 1], "abc", "indices of its top classes"),
        (np.array([2.0, 0.9]), "abc", "an index and its score"),
        ([0, 0.9], "ab", "an index and its score"),
        ((np.ones(3), np.ones(3)), "abc", "two outputs"),
        ([0.1, np.nan, 0.2], "abc", "NaN"),
        (0.5, "abc", "neither labels nor"),
        (7.5, "ab", "a logit or a percentage"),
    ],
    ids=str,
)
def test_an_ambiguous_output_is_refused(output, classes, cause):
    with pytest.raises(UbiasError, match=cause):
        read(output, classes=classes)


def test_one_number_for_two_classes_is_read_on_the_scale_of_the_whole_set():
    assert read(0.25, 0.75, classes="ab") == [(0, {0: 0.75, 1: 0.25}), (1, {0: 0.25, 1: 0.75})]
    assert read(0.25, -2.0, classes="ab") == [(1, {0: 0, 1: 0.25}), (0, {0: 0, 1: -2})]
    assert read(0.0, 1.0, classes="ab") == [(0, None), (1, None)]


def test_a_score_beside_one_of_two_labels_may_always_be_the_same_classs():
    one_sided = read(("a", 0.25), ("b", 0.75), classes="ab")
    assert one_sided == [("a", dict(a=0.75, b=0.25)), ("b", dict(a=0.25, b=0.75))]
    assert read(("a", 0.6), ("b", 0.75), classes="ab") == [("a", {"a": 0.6}), ("b", {"b": 0.75})]


def test_a_row_of_scores_takes_the_names_that_come_with_it():
    first, _ = read(("a", ROW), ("c", ROW[::-1]))
    assert first == ("a", {"c": 0.125, 1: 0.25, "a": 0.625})


MASK = np.arange(48).reshape(6, 8) % 3
SCORES = np.eye(3)[MASK]


@pytest.mark.parametrize(
    "output",
    [
        MASK[None, ..., None],
        np.dstack([MASK] * 3),
        SCORES[None],
        SCORES.transpose(2, 0, 1),
        (200 * SCORES - 100).astype(np.int8),
        dict(out=torch.tensor(SCORES).permute(2, 0, 1)[None]),
        [dict(label=n, mask=Image.fromarray(i == MASK)) for i, n in enumerate("ABC")],
    ],
)
@pytest.mark.parametrize("shape", [(6, 8), (24, 32)])
def test_a_segmenters_output(output, shape):
    np.testing.assert_array_equal(MaskReader("abc").read(output, shape).label, MASK)


def test_an_ambiguous_mask_is_refused():
    with pytest.raises(ValueError, match="first or last"):
        MaskReader("abc").read(np.zeros((3, 3, 3)), (12, 12))
    with pytest.raises(ValueError, match="mask in colours"):
        MaskReader("abc").read((128 * SCORES).astype(np.uint8), (6, 8))
