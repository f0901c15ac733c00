"""Timing two things side by side, and the bare work that `mark` is held against."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ubias_mm.datasets.folders import image_paths
from ubias_mm.parallel import parallel_map

UBIAS = [sys.executable, "-m", "ubias_cli"]


def seconds(action: Callable[[], Any], repeats: int = 1) -> float:
    """The shortest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def side_by_side(*actions: Callable[[], Any], repeats: int = 2) -> list[float]:
    return np.min([[seconds(action) for action in actions] for _ in range(repeats)], 0).tolist()


def recode(data: Path, out: Path) -> None:
    """Decode every image with Pillow and encode it again, on every core."""
    paths = image_paths(data)
    for folder in set(map(os.path.dirname, paths)):
        os.makedirs(f"{out}{folder.removeprefix(str(data))}", exist_ok=True)

    def one(path: str) -> None:
        with Image.open(path) as image:
            image.save(f"{out}{path.removeprefix(str(data))}", quality="keep")

    list(parallel_map(one, paths, "Re-encoding"))
