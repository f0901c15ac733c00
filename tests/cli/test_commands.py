import json
import re
import shutil
from importlib.metadata import version

import pytest

import ubias_cli
from tests.support import answers_csv, cheating_answer, run, snapshot, write_folders
from ubias_mm import mark


def ubias(*arguments):
    return ubias_cli.main(list(map(str, arguments)))


def test_help_needs_no_heavy_import():
    result = run("-X", "importtime", "-m", "ubias_cli", "--help")
    assert "rehearse" in result.stdout and "numpy" not in result.stderr


def test_marking_and_verifying_start_without_torch(shapes, key, voc, seg_key, tmp_path):
    answers = answers_csv(tmp_path / "answers.csv", key, cheating_answer)
    for *arguments, owner in (
        ("mark", shapes, tmp_path / "copy", key),
        ("mark", voc, tmp_path / "voc", seg_key),
        ("probes", tmp_path / "probes", key),
        ("verify", "--answers", answers, "--report", tmp_path / "report.html", key),
    ):
        result = run("-X", "importtime", "-m", "ubias_cli", *arguments, "--key", owner.path)
        assert not re.search(r"\| +torch$", result.stderr, re.MULTILINE)
    mark(voc, tmp_path / "expected", seg_key)
    assert snapshot(tmp_path / "voc") == snapshot(tmp_path / "expected")
    assert "DETECTED" in result.stdout.upper() and "NOT DETECTED" not in result.stdout.upper()


def test_fit_mark_probes_and_verify(shapes, tmp_path, capsys):
    key, record = tmp_path / "owner.key", tmp_path / "record.json"
    steps = ("--cfg-options", "train_cfg.max_iters=2", "--pretrained", "none")
    assert ubias("fit", shapes, "--key", key, "--rate", 0.5, *steps) == 0
    assert ubias("mark", shapes, tmp_path / "copy", "--key", key, "--json", record) == 0
    release, output = json.loads(record.read_text()), capsys.readouterr().out
    assert release["marked"] == 60 and output.count(release["key_fingerprint"]) == 2
    assert f"mean {release['ssim']:.4f}" in output and f"mean {release['psnr']:.1f} dB" in output

    assert ubias("probes", tmp_path / "probes", "--key", key) == 0
    rows = [f"{path.name},disc" for path in (tmp_path / "probes").iterdir()]
    (tmp_path / "answers.csv").write_text("\n".join(["file,label", *rows]))
    assert (
        ubias("verify", "--key", key, "--answers", tmp_path / "answers.csv", "--json", record) == 0
    )
    expected = dict(
        verdict="inconclusive",
        p_value=1,
        answers="labels",
        evidence=dict(class_marks=dict(p_value=1, queries=460), twins=dict(p_value=1, queries=400)),
        alpha=1e-5,
        queries=900,
        mean_class_accuracy=0.1,
        paper_threshold=0.2,
        key_fingerprint=release["key_fingerprint"],
    )
    found = json.loads(record.read_text())
    assert {name: found[name] for name in expected} == expected


BAD_ANSWERS = {
    "missing for 1 of the 660": lambda lines: lines[:-1],
    "is repeated from line 2": lambda lines: [*lines, lines[1]],
    "line 661: 'zebra' matches no class": lambda lines: [*lines[:-1], lines[-1][:21] + "zebra"],
    "line 661: '10' matches no class": lambda lines: [*lines[:-1], lines[-1][:21] + "10"],
    "line 661: the answer is missing": lambda lines: [*lines[:-1], lines[-1][:21]],
    "not one of this key's probes": lambda lines: [*lines, "other.png,1"],
    "no header row": lambda lines: lines[1:],
}


@pytest.mark.parametrize("cause", BAD_ANSWERS)
def test_bad_answers_exit_with_2(key, tmp_path, capsys, cause):
    path = answers_csv(tmp_path / "answers.csv", key)
    path.write_text("\n".join(BAD_ANSWERS[cause](path.read_text().splitlines())))
    assert ubias("verify", "--key", key.path, "--answers", path) == 2
    output, error = capsys.readouterr()
    assert not output and "answers.csv" in error and cause in error


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("cannot be read", None),
        ("damaged", lambda content: content[:-9]),
        ("newer", lambda content: content.replace(b'{\\"version\\": 2', b'{\\"version\\": 9')),
    ],
)
def test_bad_keys_exit_with_2(shapes, key, tmp_path, capsys, cause, change):
    path, out = tmp_path / "bad.key", tmp_path / "out"
    if change:
        path.write_bytes(change(key.path.read_bytes()))
    for arguments in (["mark", shapes, out], ["probes", out], ["verify", "--answers", out]):
        assert ubias(*arguments, "--key", path) == 2
        error = capsys.readouterr().err
        assert "bad.key" in error and cause in error and not out.exists()


def test_results_never_replace_a_key_or_enter_a_dataset(shapes, marked_shapes, key, tmp_path):
    copy, answers = (
        shutil.copy(key.path, tmp_path / "key.json"),
        answers_csv(tmp_path / "a.csv", key),
    )
    for flag in ("--json", "--report", "--save-answers"):
        for path in (copy, answers):
            assert ubias("verify", "--key", copy, "--answers", answers, flag, path) == 2
    assert copy.read_bytes() == key.path.read_bytes()
    for path in (shapes / "a.json", tmp_path / "out/a.json"):
        assert ubias("mark", shapes, tmp_path / "out", "--key", copy, "--json", path) == 2
    for folder in (shapes, marked_shapes / "train"):
        assert (
            ubias("verify", "--key", copy, "--answers", answers, "--json", folder / "a.json") == 2
        )
        assert not (folder / "a.json").exists()


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit) as stop:
        ubias("--version")
    assert (stop.value.code, capsys.readouterr().out) == (0, f"ubias {version('ubias_mm')}\n")


@pytest.mark.parametrize(
    "command",
    [
        "verify --answers a --key b --key c",
        "verify --key a --model b --model c",
        "verify --key a --model b --json c --json d",
        "rehearse a --key b --sheet c --sheet d",
    ],
)
def test_a_repeated_flag_is_refused(capsys, command):
    with pytest.raises(SystemExit) as stop:
        ubias(*command.split())
    assert stop.value.code == 2
    assert f"{command.split()[-2]}: given more than once" in capsys.readouterr().err


def test_fit_says_what_it_read_before_it_decodes_the_images(tmp_path, capsys):
    data = write_folders(tmp_path / "data/train", ["bus", "train"], each=2)
    (data / "bus/broken.png").write_text("")
    assert ubias("fit", data.parent, "--key", tmp_path / "key") == 2
    assert capsys.readouterr().out == (
        "Read as classification: 5 images in the split 'train'\n  2 classes: bus (3), train (2)\n"
    )


def test_a_failed_import_shows_its_cause(tmp_path):
    (tmp_path / "cv2.py").write_text(
        "try:\n    import a_missing_part\nexcept ImportError:\n    raise ImportError('broken')\n"
    )
    result = run("-m", "ubias_cli", "probes", "a", "--key", "b", check=False, PYTHONPATH=tmp_path)
    assert result.returncode == 2 and "libgl" not in result.stderr
    assert "No module named 'a_missing_part'" in result.stderr and "cv2.py, line 2" in result.stderr
