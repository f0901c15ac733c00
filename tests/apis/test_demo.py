import re

import pytest
from PIL import Image

import ubias_cli
from tests.support import seeded


@pytest.mark.parametrize("task", ["cls", "seg"])
def test_the_demo_catches_only_the_cheating_model(task, tmp_path, capsys):
    with seeded():
        assert ubias_cli.main(["demo", "--task", task, "--out", str(tmp_path)]) == 0
    output = capsys.readouterr().out
    assert re.findall(r"Model trained on the (\w+).*: (\w+)", output) == [
        ("marked", "detected"),
        ("clean", "not_detected"),
    ], output
    assert Image.open(tmp_path / "before_after.png").width > 1000
