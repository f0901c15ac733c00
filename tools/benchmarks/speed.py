"""Marking's speed and memory, each beside what it is compared with. Leave the machine idle.

embedding: the default against the paper's hider, each on one core.
mark: `mark` at a rate of 1, against a bare parallel decode and re-encode.
loader: a stock mm training dataloader, with and without the transform.
scale: `ubias fit` and `ubias mark` at ten times the images (Linux only).

Fits train for a few steps only. The marks' quality does not change any of these times, and a
fixed cost of training would flatter the scaling. The keys have no twins, whose number is capped.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from corpus import LARGE, PHOTO, SMALL, Size, write_corpus
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from timing import UBIAS, recode, seconds, side_by_side
from torch.utils.data import DataLoader

import ubias_mm
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.pipelines import load_config
from ubias_mm.engine.selection import default_rate
from ubias_mm.models.hiders.unet import UNetHider

COUNTS = {SMALL: 20_000, PHOTO: 3000, LARGE: 100}
SCALE_COUNTS = {SMALL: 50_000, PHOTO: 3000}
SHORT_FIT = {"train_cfg.max_iters": 20, "twins": None}
MMPRETRAIN_CONFIGS = Path(sys.modules["mmpretrain"].__path__[0], ".mim/configs/resnet")


class Bench:
    def __init__(self, small: Path, photos: Path, out: Path) -> None:
        self.originals, self.out = {False: small, True: photos}, out

    def corpus(self, size: Size, count: int) -> Path:
        root = self.out / f"{size.shape[1]}-{count}"
        return write_corpus(self.originals[size.is_photo], root, size, count)

    def fitted(self, size: Size) -> tuple[Path, ubias_mm.Key]:
        """A corpus, and its key at a rate of 1."""
        data = self.corpus(size, COUNTS[size])
        if not (path := data.with_suffix(".key")).exists():
            ubias_mm.fit(data, path, rate=1, pretrained="none", cfg_options=SHORT_FIT)
        return data, ubias_mm.Key.load(path)

    def embedding(self, size: Size) -> Iterator[str]:
        data, key = self.fitted(size)
        count = {SMALL: 64, PHOTO: 2, LARGE: 1}[size]
        images = np.stack([sample.read().pixels for sample in read_source(data).samples[:count]])
        hider = UNetHider(num_marks=2, amplitude=0, short_side=32)
        hider.start_from(b"", np.zeros((2, 1, 32, 32, 3), np.uint8))
        network = hider.export()
        threads = torch.get_num_threads(), cv2.getNumThreads()
        torch.set_num_threads(1)
        cv2.setNumThreads(1)

        def paper(part: np.ndarray, dtype: torch.dtype, batch: int) -> None:
            with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
                for chunk in np.split(part, len(part) // batch):
                    network.residuals(chunk, chunk.astype(np.float32))

        # Tuned on a corner, since a precision without hardware support is very slow.
        corner = images[:1, :32, :32].copy()
        dtypes = (torch.float32, torch.bfloat16, torch.float16)
        dtype = min(dtypes, key=lambda dtype: seconds(partial(paper, corner, dtype, 1), 2))
        batches = [batch for batch in (1, 2, 8, 64) if batch <= count]
        times = {b: seconds(partial(paper, images, dtype, b), 1 + (count > 1)) for b in batches}
        batch = min(times, key=times.__getitem__)
        ours = seconds(lambda: [key.publish(image, 0, 0) for image in images], 10)
        torch.set_num_threads(threads[0])
        cv2.setNumThreads(threads[1])
        yield (
            f"default {1000 * ours / count:.3g} ms, paper {1000 * times[batch] / count:.4g} ms "
            f"({dtype}, batch {batch}): {times[batch] / ours:.0f} times as fast"
        )

    def mark(self, size: Size) -> Iterator[str]:
        data, key = self.fitted(size)
        copies, results = self.out / "copies", []
        shutil.rmtree(copies, ignore_errors=True)

        def fresh() -> Path:
            copies.mkdir(exist_ok=True)
            return copies / str(len(os.listdir(copies)))

        def ours(measure: int | None) -> None:
            results.append(ubias_mm.mark(data, fresh(), str(key.path), measure=measure))

        codec, marking = side_by_side(lambda: recode(data, fresh()), partial(ours, None))
        result, more = results[0], seconds(partial(ours, COUNTS[size] // 4))
        shutil.rmtree(copies)
        yield (
            f"{result.marked:,}/{result.images:,} marked in {marking:.2f} s, bare {codec:.2f} s: "
            f"{marking / codec:.2f} times, measuring {result.measured:,}; "
            f"{more / codec:.1f} times, measuring a quarter"
        )

    def loader(self, size: Size) -> Iterator[str]:
        """At the default rate for CIFAR-10's size, or for 30,000 photos."""
        data, key = self.fitted(size)
        rate = default_rate("cls", 30_000 if size.is_photo else 50_000, twins=0)
        kept = np.diff(np.floor(np.arange(len(key.index) + 1) * rate))
        marks = replace(key.class_marks, strengths=key.class_marks.strengths * kept)
        key = replace(key, class_marks=marks)
        name = "resnet18_8xb32_in1k.py" if size.is_photo else "resnet18_8xb16_cifar10.py"
        stock = load_config(MMPRETRAIN_CONFIGS / name).train_dataloader
        steps = [step for step in stock.dataset.pipeline if step.type != "LoadImageFromFile"]

        def loader(embed: list[Any], **changes: Any) -> DataLoader:
            pipeline = [dict(type="LoadImageFromFile"), *embed, *steps]
            images = dict(type="CustomDataset", data_root=str(data), pipeline=pipeline)
            batch = min(stock.batch_size, len(key.index) // 10)
            settings = stock.to_dict() | dict(dataset=images, batch_size=batch) | changes
            with DefaultScope.overwrite_default_scope("mmpretrain"):
                return Runner.build_dataloader(settings, seed=0)

        versions: list[list[Any]] = [[], [ubias_mm.EmbedWatermark(key)]]
        threads = cv2.getNumThreads()
        cv2.setNumThreads(0)  # As in mm's runner.
        epochs: list[Callable] = [partial(deque, loader(embed), 0) for embed in versions]
        plain, marked = side_by_side(*epochs, repeats=3)
        # Batch by batch and in both orders, so that drift and warm caches favour neither.
        alone, times = [loader(embed, num_workers=0) for embed in versions], np.zeros(2)
        for order in ((0, 1), (1, 0)):
            batches = [iter(each) for each in alone]
            for turn in order * min(len(alone[0]), 200 if size is SMALL else 30):
                times[turn] += seconds(batches[turn].__next__)
        cv2.setNumThreads(threads)
        yield (
            f"{plain:.2f} s, and {marked:.2f} s with {rate:.0%} marked: {marked / plain - 1:+.1%}; "
            f"without its {stock.num_workers} workers: {times[1] / times[0] - 1:+.1%}"
        )

    def scale(self, size: Size) -> Iterator[str]:
        found = []
        for count in (SCALE_COUNTS[size], 10 * SCALE_COUNTS[size]):
            data, key, copy = self.corpus(size, count), self.out / "scale.key", self.out / "copy"
            key.unlink(missing_ok=True)
            options = [f"{name}={value}" for name, value in SHORT_FIT.items()]
            fit = watch(
                "fit", data, "--key", key, "--pretrained", "none", "--cfg-options", *options
            )
            found.append((fit, watch("mark", data, copy, "--key", key)))
            shutil.rmtree(copy)
        for verb, (short, _), (long, memory) in zip(("fit", "mark"), *found, strict=True):
            yield (
                f"{verb}: {short:.0f} s, and {long:.0f} s for {count:,}: {long / short:.1f} times, "
                f"{memory / 1e9:.2f} GB at most"
            )


def watch(*arguments: Any) -> tuple[float, int]:
    """A command's seconds, and the most memory that it and its workers held together."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([*UBIAS, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, memory_of(process.pid))
            time.sleep(0.5)
    if process.returncode:
        raise RuntimeError(f"ubias {arguments[0]} failed")
    return time.perf_counter() - start, peak


def memory_of(pid: int) -> int:
    """In bytes, with shared pages counted once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # It has ended.
        return 0
    own = sum(1024 * int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(memory_of(int(child)) for child in children)


def main() -> None:
    parts = {name: list(COUNTS) for name in ("embedding", "mark", "loader")}
    parts |= dict(scale=list(SCALE_COUNTS))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("small", type=Path, help="a folder of small images, such as CIFAR-10")
    parser.add_argument("photos", type=Path, help="a folder of photos, such as VOC's JPEGImages")
    parser.add_argument("out", type=Path, help="for about 10 GB of images, kept for the next run")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.small, args.photos, args.out.resolve())
    for part in args.only:
        for size in parts[part]:
            for line in getattr(bench, part)(size):
                print(f"{part}, {size.name}: {line}", flush=True)


if __name__ == "__main__":
    main()
