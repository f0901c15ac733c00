"""The time and the added memory of `fit`'s survey and of `mark`, for each layout at two sizes."""

import argparse
import io
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from layout_writers import WRITERS
from PIL import Image
from speed import memory_of

import ubias_mm
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.survey import take_survey

SHORT_FIT = {"train_cfg.max_iters": 2, "twins.steps": 1, "twins.least": 20, "twins.most": 20}
RATE = 0.1


def measured(action: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the most megabytes that it added. A child runs it, so that none are reused."""
    child = multiprocessing.get_context("fork").Process(target=action)
    start, before, peak = time.monotonic(), memory_of(own := os.getpid()), 0
    child.start()
    while child.is_alive():
        peak = max(peak, memory_of(own))
        child.join(0.25)
    if child.exitcode:
        raise RuntimeError("the measured step failed")
    return time.monotonic() - start, max(0, peak - before) / 1e6


def distinct(paths: list[Path], count: int) -> list[tuple[bytes, str]]:
    items = []
    for number in range(count):
        turn, first = divmod(number * 7, len(paths))
        pixels = np.roll(np.asarray(Image.open(paths[first]).convert("RGB")), 15 * turn, 1)
        Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=90)
        items.append((content.getvalue(), paths[first].parent.name))
    return items


def survey_and_mark(data: Path) -> list[tuple[float, float]]:
    key, out = data.with_name("key"), data.with_name("out")
    survey = measured(lambda: take_survey(read_source(data)))
    measured(lambda: ubias_mm.fit(data, key, rate=RATE, pretrained="none", cfg_options=SHORT_FIT))
    return [survey, measured(lambda: ubias_mm.mark(data, out, key))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder for each class, such as flowers/train")
    parser.add_argument("--count", type=int, default=400, help="the smaller size")
    parser.add_argument("--only", nargs="+", choices=WRITERS, default=list(WRITERS))
    args = parser.parse_args()
    items = distinct(sorted(args.photos.glob("*/*")), 10 * args.count)
    for name in args.only:
        found = []
        for size in (args.count, 10 * args.count):
            with tempfile.TemporaryDirectory() as folder:
                WRITERS[name](items[:: len(items) // size], data := Path(folder, "data"), "train")
                found.append(survey_and_mark(data))
        cells = (
            f"{small[0]:.1f} to {large[0]:.1f} s, {small[1]:.0f} to {large[1]:.0f} MB"
            for small, large in zip(*found, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
