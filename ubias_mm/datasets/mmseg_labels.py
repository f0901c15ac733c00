"""The classes and palettes of mmseg's datasets, without the seconds that importing it takes."""

import ast
import importlib.util
from functools import cache
from pathlib import Path
from typing import Any


@cache
def metainfo(module: str) -> dict[str, Any]:
    """METAINFO of the one dataset in mmseg/datasets/`module`.py."""
    spec = importlib.util.find_spec("mmseg")
    assert spec and spec.origin
    source = Path(spec.origin).with_name("datasets").joinpath(f"{module}.py").read_bytes()
    return {
        node.arg: ast.literal_eval(node.value)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.keyword) and node.arg in ("classes", "palette")
    }
