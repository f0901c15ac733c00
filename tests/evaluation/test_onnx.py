from unittest.mock import patch

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support import Picture
from ubias_mm.evaluation.suspects.base import DatasetFacts
from ubias_mm.evaluation.suspects.onnx_model import OnnxSuspect
from ubias_mm.evaluation.suspects.preprocessing import Preprocessing

MEANS = helper.make_node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0)
PRODUCT = helper.make_node("MatMul", ["x", "w"], ["y"])


def suspect(path, nodes, shape, task="cls", outputs="y", external=False, **constants):
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [onnx.ValueInfoProto(name=name) for name in outputs.split()],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path.mkdir(exist_ok=True)
    onnx.save(
        model, path / "m.onnx", save_as_external_data=external, location="w", size_threshold=0
    )
    opened = OnnxSuspect(path / "m.onnx", Preprocessing())
    opened.dataset = DatasetFacts(task, "abc")
    return opened


@pytest.mark.parametrize(("batch", "rows", "runs"), [(4, -1, 4), ("n", -1, 2), ("n", 1, 11)])
def test_images_of_two_sizes_are_batched_and_answered_in_order(tmp_path, batch, rows, runs):
    nodes = [MEANS, helper.make_node("Reshape", ["means", "s"], ["y"])]
    model = suspect(tmp_path, nodes, [batch, 3, "h", "w"], s=np.array([rows, 3]))
    with patch.object(model.session, "run", wraps=model.session.run) as run:
        answers = list(model.answers([Picture(n, (8, 8 + n % 2)) for n in range(10)]))
    assert [round(255 * answer.scores.values[0]) for answer in answers] == list(range(10))
    assert run.call_count == runs


def test_a_label_takes_the_scores_from_a_second_output(tmp_path):
    nodes = [MEANS, helper.make_node("ArgMax", ["means"], ["y"], axis=1, keepdims=0)]
    model = suspect(tmp_path, nodes, ["n", 3, 8, 8], outputs="y means")
    for answer in model.answers([Picture(255)] * 2):
        assert (answer.label, answer.scores.values.tolist()) == (0, [1, 1, 1])


def test_channels_last_masks(tmp_path):
    weights = np.tile(np.float32([0, 0, 1, 0, 0]), (3, 1))
    model = suspect(tmp_path, [PRODUCT], [1, 6, 8, 3], "seg", w=weights)
    (answer,) = model.answers([Picture(9)])
    assert answer.label.tolist() == [[2] * 8] * 6 and model.classes == range(5)


def test_external_weights_are_part_of_the_identity(tmp_path):
    first, second = (
        suspect(
            tmp_path / str(n), [PRODUCT], [1, 8, 8, 3], external=True, w=np.full((3, 3), n, "f")
        )
        for n in range(2)
    )
    assert first.identity["model SHA-256"] == second.identity["model SHA-256"]
    assert first.identity["w SHA-256"] != second.identity["w SHA-256"]
