"""Keys as releases made them, with their generated data. Never regenerate these files."""

import json
from pathlib import Path

import pytest

from tests.stored.fingerprints import figures

CASES = [
    "format-1/fringes",
    "format-1/tiles",
    "format-1/segmentation",
    "format-2/twins",
    "format-2/masks",
    "format-2/twins-2",
    "format-2/twins-3",
]


@pytest.mark.parametrize("name", CASES)
def test_the_release_the_probes_and_the_p_value_are_frozen(name, tmp_path):
    case = Path(__file__).parent / name
    frozen = json.loads((case / "figures.json").read_text())
    frozen |= {n: pytest.approx(value, rel=1e-9) for n, value in frozen.items() if "p_value" in n}
    assert figures(case, tmp_path) == frozen
