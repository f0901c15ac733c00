import csv

import numpy as np
import pytest

from tests.support import Simulated, answers_csv, cheating_answer, quick_fit, save, write_folders
from ubias_mm import UbiasError, verify
from ubias_mm.evaluation.probes import plan_probes

SAVED_AS = {
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "title and empty rows": lambda text: "Audit, May\n\n" + text.replace("\n", "\n,\n", 5),
    "spaces and quotes": lambda text: text.replace(",", ' , "').replace("\n", '"\n'),
    "paths": lambda text: text.replace("\n", "\nC:\\probes\\", text.count("\n") - 1),
    "more columns": lambda text: "".join(
        ",".join([*line.split(",")[::-1], "note"]) + "\n" for line in text.splitlines()
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_gives_the_same_verdict(key, tmp_path, form):
    path = answers_csv(tmp_path / "answers.csv", key, names=True)
    path.write_bytes(SAVED_AS[form](path.read_text()).encode())
    verdict = verify(key, answers=path)
    assert verdict.p_value == verify(key, model=Simulated(cheating_answer)).p_value
    assert (verdict.unmatched_share, verdict.control_accuracy) == (0, 1)


def test_names_and_indices_may_be_mixed(key, tmp_path):
    def mixed(probe):
        label = cheating_answer(probe)
        return [label, f"{label}.0", key.classes[label]][probe.picture % 3]

    verdict = verify(key, answers=answers_csv(tmp_path / "a.csv", key, mixed))
    assert (verdict.verdict, verdict.unmatched_share) == ("detected", 0)


def test_a_label_that_could_be_name_or_index_needs_the_users_word(tmp_path):
    key = quick_fit(write_folders(tmp_path / "data", map(str, range(1, 11))), tmp_path / "key")
    for labels in ("name", "index"):
        path = answers_csv(tmp_path / "a.csv", key, names=labels == "name")
        with pytest.raises(UbiasError, match="--labels name"):
            verify(key, answers=path)
        verdict = verify(key, answers=path, labels=labels)
        assert (verdict.verdict, verdict.class_matching) == ("detected", f"by {labels}")


def test_a_foreign_vocabulary_needs_a_map_or_the_flag(key, tmp_path):
    path = answers_csv(tmp_path / "a.csv", key, lambda p: f"Tag {cheating_answer(p)}")
    rows = [f"tag {label};{name}" for label, name in enumerate(key.classes[:-1])]
    (tmp_path / "map.csv").write_text("\n".join(["Label;Class", *rows]))
    mapped = verify(key, answers=path, label_map=tmp_path / "map.csv")
    assert mapped.verdict == "detected" and mapped.unmatched_share == 1 / 10
    assert verify(key, answers=path, labels="foreign").verdict == "detected"
    with pytest.raises(UbiasError, match="no class named 'boat'"):
        verify(key, answers=path, label_map={"tag 1": "boat"})


def test_saved_answers_hold_no_formula_and_read_back(tmp_path):
    classes = ["=1+1", "<script>", "-2", "@x", "'=quoted", "a,b"]
    key = quick_fit(write_folders(tmp_path / "data", classes), tmp_path / "key")
    model = Simulated(cheating_answer, key.classes)
    first = verify(key, model=model, save_answers=tmp_path / "saved.csv")
    with open(tmp_path / "saved.csv", encoding="utf-8-sig") as file:
        labels = {row["label"] for row in csv.DictReader(file)}
    assert labels == {"'=1+1", "<script>", "'-2", "'@x", "''=quoted", "a,b"}
    again = verify(key, answers=tmp_path / "saved.csv")
    assert (again.p_value, again.unmatched_share) == (first.p_value, 0)


def test_masks_may_come_back_at_another_size(seg_key, tmp_path):
    direct = verify(seg_key, model=Simulated(cheating_answer), save_answers=tmp_path / "saved")
    assert verify(seg_key, answers=tmp_path / "saved").p_value == direct.p_value
    for number, probe in enumerate(plan_probes(seg_key)):
        mask = cheating_answer(probe).astype(np.uint8)
        last = save(
            tmp_path / "resized" / probe.name, mask[::2, ::2] if number % 2 else mask.repeat(3, 0)
        )
    assert verify(seg_key, answers=tmp_path / "resized").p_value == direct.p_value
    save(last, np.full((4, 4), 40, np.uint8))
    with pytest.raises(UbiasError, match=f"{last.name}: the label 40"):
        verify(seg_key, answers=tmp_path / "resized")
    last.unlink()
    with pytest.raises(UbiasError, match=f"(?s)missing.*{last.name}"):
        verify(seg_key, answers=tmp_path / "resized")
