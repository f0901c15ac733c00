import errno
from unittest.mock import patch

import numpy as np
import pytest

from tests.support import Simulated, cheating_answer, pictures
from ubias_mm import UbiasError, verify
from ubias_mm.evaluation.answers import Answer, Scores
from ubias_mm.evaluation.suspects.answer_table import AnswerTable, save_table
from ubias_mm.evaluation.suspects.base import DatasetFacts

BY_NAME, BY_INDEX = dict(a=0.1, b=0.7, c=0.2), {0: 0.1, 1: 0.7, 2: 0.2}


def opened(path, classes="abc", labels=None):
    names = [query.name for query in pictures(9)]
    return AnswerTable(path, DatasetFacts("cls", list(classes)), labels, names)


def first(tmp_path, text, **options):
    (tmp_path / "a.csv").write_text(text)
    (a,) = opened(tmp_path / "a.csv", **options).answers(pictures(1))
    return a.label, a.scores and dict(zip(a.scores.labels, a.scores.values, strict=True))


@pytest.mark.parametrize(
    ("text", "label", "scores"),
    [
        ("file,C,a,b,seconds\nq0,0.2,0.1,0.7,9", "b", BY_NAME),
        (",file,0,1,2\n0,q0,0.1,0.7,0.2", 1, BY_INDEX),
        ("file,label,prob_a,prob_b,prob_c\nq0,2,0.1,0.7,0.2", "c", BY_NAME),
        ("file,p0,p1,p2\nq0,10%,70%,20%", 1, BY_INDEX),
        ("Audit\nfile;a;b;c\nq0;0,1;0,7;0,2", "b", BY_NAME),
        ("file,a,b,c\nq0,,0.7,0.2\nq8,1,0,0", "b", dict(b=0.7, c=0.2)),
        ("file,label,a,b,c\nq0,(none),0.1,0.7,0.2", None, None),
        ("file,label,confidence\nq0,b,0.7", "b", dict(b=0.7)),
        ("file,label,confidence\nq0,b,high", "b", None),
        ("file,label,score_1,score_2\nq0,b,0.7,0.2", "b", None),
    ],
)
def test_columns_of_scores(tmp_path, text, label, scores):
    assert first(tmp_path, text) == (label, scores)


def test_headers_of_two_numbered_or_foreign_classes(tmp_path):
    assert first(tmp_path, "file,score\nq0,0.25", classes="ab") == (0, {0: 0.75, 1: 0.25})
    assert first(tmp_path, "file,p_a\nq0,0.25", classes="ab") == (1, {0: 0.25, 1: 0.75})
    assert first(tmp_path, "file,1,2,3\nq0,7,1,2", classes="123")[0] == "1"
    assert first(tmp_path, "file,0,1,2\nq0,1,7,2", classes="123")[0] == 1
    assert first(tmp_path, "id,file,x,y\n9,q0,1,2", labels="foreign") == ("y", dict(x=1, y=2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,a,b,see\nq0,1,2,3", "no column of scores for:\n  c"),
        ("file,a,b,c\nq0,1,nan,3", "line 2: the score 'nan'"),
        ("file,a,b,c\nq0,,,", "line 2: the scores are missing"),
        ("file,a,b,c,c\nq0,1,2,3,4", "repeated"),
        ("file,a,b,c\nq0,1,2,3\nq9,1,2,3", "not one of this key's probes"),
        ("file,a,b,c\nq1,1,2,3", "missing for 1 of the 1"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, cause):
    with pytest.raises(UbiasError, match=cause):
        first(tmp_path, text)


def test_saved_scores_read_back_exactly(tmp_path):
    classes, values = ["file", "label", "=c"], np.array([1 / 3, -1e-300, -np.inf])
    answers = [
        Answer("file", Scores(classes, values)),
        Answer("=c", Scores(["=c"], np.float32([0.1]))),
        Answer("label"),
        Answer(None),
    ]
    save_table(tmp_path / "a.csv", pictures(4), answers, None)
    assert list(opened(tmp_path / "a.csv", classes).answers(pictures(4))) == answers


@pytest.mark.parametrize("width", [10, 14])
def test_a_repeat_from_saved_scores_gives_the_same_figures(key, tmp_path, width):
    def answer(probe):
        label = min(cheating_answer(probe), 8)  # Only the scores show that it knows a tenth class.
        return Answer(label, Scores(range(width), np.eye(width)[label]))

    direct = verify(key, model=Simulated(answer, range(width)), save_answers=tmp_path / "a.csv")
    again = verify(key, answers=tmp_path / "a.csv")
    assert direct.verdict == "detected"
    assert again.as_dict() | dict(suspect=0) == direct.as_dict() | dict(suspect=0)


def test_half_a_surrogate_pair_is_saved(tmp_path):
    save_table(tmp_path / "a.csv", pictures(1), [Answer("\ud800")], None)
    assert list(opened(tmp_path / "a.csv", ["\ud800"]).answers(pictures(1))) == [Answer("\ud800")]


@pytest.mark.parametrize("key_name", ["key", "seg_key"])
def test_outputs_are_private_and_a_failed_save_blocks_no_rerun(request, key_name, tmp_path):
    key, model = request.getfixturevalue(key_name), Simulated(cheating_answer)
    full = patch("os.replace", side_effect=OSError(errno.ENOSPC, "No space left"))
    with full, pytest.raises(UbiasError, match="No space left"):
        verify(key, model=model, save_answers=tmp_path / "saved")
    assert not any(tmp_path.iterdir())
    verify(key, model=model, save_answers=tmp_path / "saved", report=tmp_path / "r.html")
    assert {path.stat().st_mode & 0o77 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize("option", ["save_answers", "report"])
def test_outputs_stay_out_of_the_dataset(key, shapes, option):
    with pytest.raises(UbiasError, match="would be published"):
        verify(key, model=Simulated(cheating_answer), **{option: shapes / "out.html"})
