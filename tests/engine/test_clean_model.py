from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import Simulated, cheating_answer, quick_fit, reassigned, write_folders
from ubias_mm import Key, verify
from ubias_mm.engine.clean_model import CleanModel
from ubias_mm.models import DWN
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.probe import Role


def linear_head(classes, seed=0):
    torch.manual_seed(seed)
    head = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, classes))
    head[1].weight.data *= 100
    head[1].bias.data = -head[1].weight.data.sum(1) / 2
    return head


def test_the_carriers_are_those_that_the_task_head_is_least_sure_of(tmp_path, monkeypatch):
    heads, start_from = [], DWN.start_from
    monkeypatch.setattr(
        DWN, "start_from", lambda dwn, *a: (heads.append(dwn.heads["task"]), start_from(dwn, *a))
    )
    data = write_folders(tmp_path / "data", "0123456789", each=8)
    options = {"probes.queries": 160, "train_cfg.max_iters": 30}
    chosen = quick_fit(data, tmp_path / "a", 1, options).class_marks.protocol.carriers
    every = quick_fit(
        data, tmp_path / "b", 1, options | {"probes.queries": 860}
    ).class_marks.protocol.carriers
    assert (len(chosen), len(every)) == (12, 82)
    doubts = CleanModel(heads[0], 32).doubts
    assert sorted(doubts(chosen)) == pytest.approx(sorted(doubts(every))[-12:], abs=1e-5)


def test_expected_scores_pool_a_groups_classes_and_leave_out_the_unmarked(key):
    head, protocol = linear_head(4), replace(key.class_marks.protocol, opposite_weight=0)
    head[1].weight.data[:], head[1].bias.data = 0, torch.tensor([0.1, 0.5, 0.3, 0.1]).log()
    groups = np.array([0, 1, 0, NONE])
    scores = CleanModel(head, 32).expected_scores(protocol, key.class_marks.embedder, 10, groups)
    assert scores.tolist() == [[int(64 * 0.4**0.5), int(64 * 0.5**0.5)]] * 10


def test_handicaps_cancel_what_a_model_answers_to_the_marks_by_nature(key):
    head = linear_head(10)
    model = CleanModel(head, 32)
    expected = model.expected_scores(
        key.class_marks.protocol, key.class_marks.embedder, 10, np.arange(10)
    )

    def answer(probe):
        if probe.role is Role.CONTROL:
            return probe.subject()
        return int(head(torch.tensor(probe.image()).permute(2, 0, 1)[None] / 255).argmax())

    def spread(handicaps):
        protocol = replace(key.class_marks.protocol, handicaps=handicaps)
        changed = replace(key, class_marks=replace(key.class_marks, protocol=protocol))
        null = verify(changed, model=Simulated(answer)).audit.findings["class_marks"].null
        return np.cov(np.arange(len(null)), aweights=null) ** 0.5

    assert spread(expected) < 0.7 * spread(None)


def test_handicaps_are_stored_and_cost_a_clear_cheat_nothing(marks_key):
    stored = Key.load(marks_key.path)
    assert stored.class_marks.protocol.handicaps.shape == (10, 10)
    assert np.array_equal(
        stored.class_marks.protocol.handicaps, marks_key.class_marks.protocol.handicaps
    )
    verdict = verify(reassigned(stored, 1), model=Simulated(cheating_answer))
    assert verdict.p_value == pytest.approx(verdict.min_p_value)
