import json

import datasets
import numpy as np
import pandas as pd
import pytest

from tests.support import Simulated, cheating_answer, picture, quick_fit, save, snapshot
from ubias_mm import UbiasError, mark, probes, verify
from ubias_mm.datasets.layouts import read_source
from ubias_mm.evaluation.probes import plan_probes
from ubias_mm.watermark.columns import Columns
from ubias_mm.watermark.probe import Role

PETS = ["cat", "dog", "cat", "dog"]


def kaggle(root, text, count=4, name="train.csv"):
    for number in range(count):
        save(root / f"train_images/{number:03}.jpg", picture(number), quality=95)
        save(root / f"test_images/{number:03}.jpg", picture(100 + number))
    (root / name).write_bytes(text.encode())
    (root / "sample_submission.csv").write_text("id,label\n000,cat\n")
    return root


def rows(form, labels=PETS):
    return "".join(form.format(n=n, label=label) for n, label in enumerate(labels))


def labels_of(source):
    return [[source.classes[n] for n in s.labels or [s.label] if n >= 0] for s in source.samples]


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n" + rows("{n:03},{label}\n"),
        "id,label\n" + rows("{n},{label}\n"),
        "\ufeffImage;Species\r\n" + rows("{n:03}.JPG;{label}\r\n"),
        "Pets, 2026\n\nfile\tpet\n" + rows("train_images\\{n:03}.jpg\t{label}\n\t\n"),
        "Pets,,,\n,file,age,class\n" + rows('{n},{n:03}.jpg,7," {label} "\n') + ",,,\n",
        "label_id,label_name,id\n" + "".join(f"{n % 2},{PETS[n]},{n:03}\n" for n in range(4)),
        "id,cat,dog\n" + "".join(f"{n:03},{1 - n % 2}.0,{n % 2}.0\n" for n in range(4)),
        "id,label,split\n" + rows("{n:03},{label},train\n") + "009,cat,test\n",
        rows("{n:03}.jpg,{label}\n"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_samples(tmp_path, text):
    for data in (kaggle(tmp_path, text), tmp_path / "train.csv"):
        source = read_source(data)
        assert labels_of(source) == [[pet] for pet in PETS] and not source.multilabel
        assert [s.path for s in source.samples] == sorted(map(str, tmp_path.glob("train_images/*")))


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("--label-column, from: age, pet", "id,age,pet\n" + rows("{n:03},7,{label}\n")),
        ("--label-column", "id,caption\n" + rows("{n:03},a {label} number {n}\n")),
        ("line 2: '77.jpg' is no image", "id,label\n77.jpg,cat\n" + rows("{n:03},{label}\n")),
        ("line 3: it has no labels", "id,label\n" + rows("{n:03},{label}\n", ["a", "", "b"])),
        ("line 6: .* another label", "id,label\n" + rows("{n:03},{label}\n") + "000,dog\n"),
        ("'Cat' and 'cat'", "id,label\n" + rows("{n:03},{label}\n", ["cat", "Cat", "dog"])),
        ("a measurement", "id,target\n" + rows("{n:03},0.{n}5\n")),
        ("object detection", "id,xmin,label\n" + rows("{n:03},5,{label}\n")),
        ("--image-column", "a,b,label\n0,1,x\n1,2,y\n2,3,x\n3,0,y\n"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, cause, text):
    with pytest.raises(UbiasError, match=cause):
        read_source(kaggle(tmp_path, text))


SEVERAL = [["a", "b"], ["a"], ["b"], []]


@pytest.mark.parametrize(
    "text",
    [
        "id,Finding Labels\n" + rows("{n},{label}\n", map("|".join, SEVERAL)),
        "id,tags\n" + rows("{n},{label}\n", map(" ".join, SEVERAL)),
        "id,labels\n" + rows('{n},"{label}"\n', SEVERAL),
        "id,a,b\n0,1,1\n1,1.00E+00,-1.0\n2,,1.0\n3,0,0\n",
    ],
)
def test_several_labels_are_read(tmp_path, text):
    source = read_source(kaggle(tmp_path, text))
    assert source.multilabel and labels_of(source) == SEVERAL


def test_a_stray_cell_is_reported_and_its_class_does_not_vanish(tmp_path):
    text = "id,a,b,c\n" + rows("{n},{label}\n", ["1,0,1", "0,1,0"] * 5 + ["#N/A,1,0"])
    with pytest.raises(UbiasError, match="line 12: '#N/A' is neither 0 nor 1"):
        read_source(kaggle(tmp_path, text, 11))


def test_a_space_in_a_name_is_no_separator(tmp_path):
    names = ["tiger cat", "tiger", "cat", "tiger cat"]
    source = read_source(kaggle(tmp_path, "id,label\n" + rows("{n},{label}\n", names)))
    assert source.classes == ["cat", "tiger", "tiger cat"]


def test_the_flags_choose_once_and_the_release_is_the_same_dataset(tmp_path):
    text = "id;owner;pet\n" + rows("{n:03};Kim;{label}\n", PETS * 8)
    data, out = kaggle(tmp_path / "data", text, 32), tmp_path / "out"
    with pytest.raises(UbiasError, match="no column 'kind'"):
        read_source(data, columns=Columns(labels=["kind"]))
    key = quick_fit(data, tmp_path / "key", rate=1, label_column="Pet")
    mark(data, out, key)
    changed = {name for name, _ in snapshot(out).items() - snapshot(data).items()}
    table = pd.read_csv(out / "train.csv", sep=";", dtype=str)
    assert changed == {f"train_images/{name}.jpg" for name in table["id"]}
    assert snapshot(out).keys() == snapshot(data).keys()
    assert verify(key, model=Simulated(cheating_answer)).verdict == "detected"
    with pytest.raises(UbiasError, match="would be published"):
        probes(out / "probes", key)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_hugging_face_opens_a_release_with_a_metadata_file(tmp_path, suffix):
    data, out = tmp_path / "data", tmp_path / "out"
    for split, count in (("train", 32), ("test", 4)):
        records = [dict(file_name=f"p/{n}.png", label=PETS[n % 2], note="é") for n in range(count)]
        for number, record in enumerate(records):
            save(data / split / record["file_name"], picture([count, number]))
        lines = "\n".join(map(json.dumps, records))
        text = lines if suffix == "jsonl" else pd.DataFrame(records).to_csv(index=False)
        (data / split / f"metadata.{suffix}").write_text(text, "utf-8")
    key = quick_fit(data, tmp_path / "key", rate=1)
    mark(data, out, key)
    before, after = (
        datasets.load_dataset("imagefolder", data_dir=str(p), cache_dir=tmp_path / "cache")
        for p in (data, out)
    )
    for split, changed in (("train", 32), ("test", 0)):
        pairs = list(zip(before[split], after[split], strict=True))
        assert sum(a["image"].tobytes() != b["image"].tobytes() for a, b in pairs) == changed
        assert all(a["label"] == b["label"] for a, b in pairs)
    assert verify(key, model=Simulated(cheating_answer)).verdict == "detected"


def test_a_table_that_gives_the_originals_away_stops_the_release(tmp_path):
    data = kaggle(tmp_path / "data", "id,label\n" + rows("{n},{label}\n"))
    key, digests = quick_fit(data, tmp_path / "key", rate=1), snapshot(data)
    lines = (f"{n},{PETS[n]},{digests[f'train_images/{n:03}.jpg']}\n" for n in range(4))
    (data / "train.csv").write_text("id,label,sha256\n" + "".join(lines))
    with pytest.raises(UbiasError, match=r"train\.csv.*checksums.*Remove that column"):
        mark(data, tmp_path / "out", key)


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    root = tmp_path_factory.mktemp("findings")
    flags = np.random.default_rng(0).random((48, 3)) < 0.4
    text = "id,a,b,c\n" + rows("{n},{label}\n", [",".join(map(str, row * 1)) for row in flags])
    key = quick_fit(kaggle(root / "data", text, 48), root / "key", rate=0.6)
    assert mark(root / "data", root / "out", key).marked == len(key.twins.pairs) == 28
    return key


def logits_for(probe):
    if probe.role is Role.CONTROL:
        return 4.0 * (np.arange(3) == probe.subject()) - 2
    is_published = probe.twin == probe.key.twins.coins(probe.key)[probe.picture]
    return (2.0 * probe.subject() - 1) * (1 if is_published else -0.2)


@pytest.mark.parametrize(
    "form",
    [
        lambda logits: logits,
        lambda logits: dict(zip("cba", 100 / (1 + np.exp(-logits[::-1])), strict=True)),
        lambda logits: (logits > 0).astype(int),
        lambda logits: [name for name, logit in zip("abc", logits, strict=True) if logit > 0],
    ],
)
def test_twins_catch_a_model_of_several_labels(findings, tmp_path, form):
    by_pixels = {probe.image().tobytes(): probe for probe in plan_probes(findings)}
    saved = tmp_path / "answers.csv"
    verdict = verify(
        findings, model=lambda i: form(logits_for(by_pixels[i.tobytes()])), save_answers=saved
    )
    assert (verdict.p_value, verdict.control_accuracy) == (2**-28, 1)
    assert verify(findings, answers=saved).p_value == 2**-28
