"""Keys as version 0.2.0 made them, with their generated data. Never regenerate these files."""

import json
from pathlib import Path

import pytest

from tests.stored.fingerprints import figures

CASES = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["fringes", "tiles", "segmentation"])
def test_the_release_the_probes_and_the_p_value_are_frozen(name, tmp_path):
    frozen = json.loads((CASES / name / "figures.json").read_text())
    frozen["p_value"] = pytest.approx(frozen["p_value"], rel=1e-9)
    assert figures(CASES / name, tmp_path) == frozen
