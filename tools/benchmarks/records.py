"""A finished step's result on disk, so that a benchmark resumes."""

import json
from collections.abc import Callable
from pathlib import Path


def kept[Record](path: Path, make: Callable[[], Record]) -> Record:
    """What `make` returns, as JSON gives it back. It is called only if the file is missing."""
    if not path.exists():
        (draft := path.with_suffix(".unfinished")).write_text(json.dumps(make()))
        draft.replace(path)
    return json.loads(path.read_text())
