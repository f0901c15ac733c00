"""Fit fresh keys, mark, train suspects through tools/train.py, and verify them.

Finished steps are kept in OUT, so the same command resumes. Every key is also tried against the
clean model and against the models trained on the other keys' copies.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from classifiers import MIXED
from records import kept

import ubias_mm

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Suite:
    config: str
    metric: str
    rate: float
    split: str | None = None


SUITES = {
    "cifar10": Suite("classification/small-cnn_cifar10.py", "accuracy/top1", 0.1),
    "voc07": Suite("segmentation/fpn-r18_voc07.py", "mIoU", 0.5, "trainval"),
}


def train(
    config: Path, data: Path, test_data: Path, work_dir: Path, seed: int, mixed: bool = False
) -> Path:
    """Train a suspect unless that is done, and return its checkpoint."""
    if not (work_dir / "done").exists():
        options = [
            f"randomness.seed={seed}",
            f"train_dataloader.dataset.data_root={data}",
            f"val_dataloader.dataset.data_root={test_data}",
        ]
        command = [sys.executable, ROOT / "tools/train.py", config, "--work-dir", work_dir]
        command += ["--amp"] * (mixed and MIXED)
        subprocess.run(
            [*map(str, command), "--cfg-options", *options], check=True, stdout=subprocess.DEVNULL
        )
        (work_dir / "done").touch()
    return work_dir / Path((work_dir / "last_checkpoint").read_text()).name


def logged(work_dir: Path, metric: str) -> float:
    lines = max(work_dir.glob("*/vis_data/scalars.json")).read_text().splitlines()
    return json.loads(lines[-1])[metric]


def key_in(folder: Path, data: Path, **fit_options: Any) -> ubias_mm.Key:
    path = folder / "owner.key"
    return ubias_mm.Key.load(path) if path.exists() else ubias_mm.fit(data, path, **fit_options)


def release(data: Path, folder: Path, **fit_options: Any) -> dict[str, Any]:
    """Fit `folder`/owner.key and write `folder`/marked, unless that is done."""

    def make() -> dict[str, Any]:
        start = time.monotonic()
        key = key_in(folder, data, **fit_options)
        fitted = time.monotonic()
        result = ubias_mm.mark(data, folder / "marked", key, measure=5000)
        times = dict(fit_seconds=fitted - start, mark_seconds=time.monotonic() - fitted)
        return asdict(result) | times

    return kept(folder / "release.json", make)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--runs", type=int, nargs="+", default=[1, 2, 3], help="suspects' seeds")
    parser.add_argument("--no-clean", action="store_true", help="skip the clean model")
    args = parser.parse_args()
    suite, data, out = SUITES[args.suite], args.data.resolve(), args.out.resolve()
    config = ROOT / "configs" / suite.config

    checkpoints, releases = {}, {}
    for seed in args.runs:
        folder = out / f"key-{seed}"
        releases[folder] = release(data, folder, rate=suite.rate, split=suite.split)
        checkpoints[folder.name] = train(config, folder / "marked", data, folder / "model", seed)
    if not args.no_clean:
        checkpoints["clean"] = train(config, data, data, out / "clean", seed=0)

    for folder, record in releases.items():
        print(f"{folder.name}: {json.dumps(record)}")
        for name, checkpoint in checkpoints.items():
            verdict = ubias_mm.verify(folder / "owner.key", model=config, checkpoint=checkpoint)
            score = logged(checkpoint.parent, suite.metric)
            print(
                f"  trained on {name}: {suite.metric} {score:.2f}, "
                f"{verdict.verdict}, p {verdict.p_value:.2g}, {verdict.queries} queries, "
                f"mean class accuracy {verdict.mean_class_accuracy:.2f}, "
                f"controls {verdict.control_accuracy:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
