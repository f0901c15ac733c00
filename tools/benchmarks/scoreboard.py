"""Which suspects do the defaults catch? Fits fresh keys, marks, trains and verifies.

Finished runs are kept in OUT, so the same command resumes, and several copies of it share the
work. A row that has missed gets no more keys, unless --all is given. It ends with the table.
"""

import argparse
import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import torch
from classifiers import Classifier, Recipe, read_folders
from detection import ROOT, logged, release, train
from keyless import search
from scoreboard_rows import ROWS, Row, Segmenter, as_grey

import ubias_mm
from ubias_mm.evaluation.verdict import DEFAULT_ALPHA

PIXEL_ACCURACY = "watermark/mPixelAcc"
Result = dict[str, Any]


@dataclass
class Board:
    """Run 0 of a row is its clean model. Runs 1 to 3 have a key each, and that number as seed."""

    data: Path
    out: Path
    tier: str

    def dataset(self, row: Row) -> Path:
        if row.data != "cat-dog":
            return self.data / row.data
        for name in ("train/cat", "train/dog", "test/cat", "test/dog"):
            if not (link := self.out / row.data / name).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.data / "cifar10" / name)
        return self.out / row.data

    def release_folder(self, row: Row, run: int) -> Path:
        return self.out / f"releases/{row.data}-{row.rate:g}-{run}"

    def run_folder(self, name: str, run: int) -> Path:
        if run == 0:  # Rows that differ only in their release share a clean model.
            mine = ROWS[name].data, getattr(ROWS[name], self.tier)
            name = next(n for n, r in ROWS.items() if (r.data, getattr(r, self.tier)) == mine)
        return self.out / self.tier / f"{name}-{run}"

    def result(self, name: str, run: int) -> Result | None:
        path = self.run_folder(name, run) / "result.json"
        return json.loads(path.read_text()) if path.exists() else None

    def results(self, name: str) -> dict[int, Result]:
        runs = range(1, ROWS[name].keys + 1)
        return {run: result for run in runs if (result := self.result(name, run))}

    def has_missed(self, name: str) -> bool:
        return any(
            result["p"] > DEFAULT_ALPHA or result.get(PIXEL_ACCURACY, 1) <= 0.2
            for result in self.results(name).values()
        )

    def run(self, name: str, run: int) -> None:
        """Do a run, unless it is done or another process has it."""
        row, folder = ROWS[name], self.run_folder(name, run)
        if row.teacher and not self.result(row.teacher, run):
            return
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(folder / "lock", timeout=0):
                if not self.result(name, run):
                    result = self._train_and_verify(name, run)
                    (folder / "result.json").write_text(json.dumps(result))
                    print(name, run, result, flush=True)
        except filelock.Timeout:
            return

    def _train_and_verify(self, name: str, run: int) -> Result:
        row, result = ROWS[name], {}
        suspect, data, folder = (
            getattr(row, self.tier),
            self.dataset(row),
            self.run_folder(name, run),
        )
        released = self.release_folder(row, run)
        if run:
            released.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(released / "lock"):
                split = "trainval" if isinstance(suspect, Segmenter) else None
                record = release(data, released, rate=row.rate, split=split)
            result = dict(ssim=record["ssim"], psnr=record["psnr"])
        taken = released / "marked" if run else data
        if isinstance(suspect, Segmenter):
            key = released / "owner.key" if run and row.pixel_accuracy else None
            result |= _train_segmenter(suspect, taken, data, folder, run, key)
        else:
            result["score"] = self._train_classifier(row, suspect, taken, folder, run)
        if run:
            verdict = self.verify(name, run, released / "owner.key")
            result |= dict(p=verdict.p_value, mAcc=100 * verdict.mean_class_accuracy)
        return result

    def _train_classifier(
        self, row: Row, recipe: Recipe, taken: Path, folder: Path, seed: int
    ) -> float:
        data = self.dataset(row)
        images, targets = read_folders((data if row.teacher else taken) / "train")
        model = Classifier(recipe, targets.max() + 1, seed)
        if row.teacher:
            targets = self._classifier(row.teacher, seed, model.classes).scores(images)
        if row.marked_share < 1:
            kept = model.random.random(len(images)) < row.marked_share
            originals = read_folders(data / "train")[0]
            images = [a if k else b for a, b, k in zip(images, originals, kept, strict=True)]
        images = list(map(row.alter, images)) if row.alter else images
        model.train_once(folder / "weights.pth", images, targets)
        images, labels = read_folders(data / ("test" if (data / "test").exists() else "val"))
        images = list(map(row.alter, images)) if row.alter else images
        return float(100 * np.mean(model.scores(images).argmax(1) == labels))

    def _classifier(self, name: str, run: int, classes: int) -> Classifier:
        model = Classifier(getattr(ROWS[name], self.tier), classes, run)
        model.load(self.run_folder(name, run) / "weights.pth")
        return model

    def verify(self, name: str, run: int, key: Path) -> ubias_mm.Verdict:
        row, folder = ROWS[name], self.run_folder(name, run)
        if isinstance(suspect := getattr(row, self.tier), Segmenter):
            checkpoint = folder / f"iter_{suspect.steps}.pth"
            return ubias_mm.verify(key, model=folder / "suspect.py", checkpoint=checkpoint)
        model = self._classifier(name, run, len(ubias_mm.Key.load(key).classes))
        # A model that trained without colour is served without it. Other changes were one-offs.
        prepare = as_grey if row.alter is as_grey else np.asarray
        return ubias_mm.verify(key, model=lambda image: model(prepare(image)))

    def clean_p_values(self) -> dict[Path, float]:
        """Of each clean model under every key of its dataset."""
        found = {}
        for name, row in ROWS.items():
            keys = self.out.glob(f"releases/{row.data}-*/owner.key")
            for key in keys if row.clean and self.result(name, 0) else ():
                path = self.run_folder(name, 0) / f"p-{key.parent.name}.json"
                if not path.exists():
                    path.write_text(json.dumps(self.verify(name, 0, key).p_value))
                found[path] = json.loads(path.read_text())
        return found

    def line(self, name: str) -> str:
        row, results = ROWS[name], list(self.results(name).values())
        if not results:
            return f"| {name} | {row.rate:.0%} | not run | | | | | |"

        def mean(figure: str) -> float:
            return statistics.mean(result[figure] for result in results)

        clean = self.result(name, 0) if row.clean else None
        figure = PIXEL_ACCURACY if row.pixel_accuracy else "mAcc"
        cells = [
            name,
            f"{row.rate:.0%}",
            f"{sum(result['p'] <= DEFAULT_ALPHA for result in results)} of {len(results)}",
            ", ".join(f"{result['p']:.1e}" for result in results),
            f"{mean('ssim'):.4f}",
            f"{mean('psnr'):.1f}",
            f"{mean('score'):.1f}" + (f" ({clean['score']:.1f})" if clean else ""),
            f"{mean(figure):.2g}" if row.pixel_accuracy or row.data != "voc2007" else "",
        ]
        return f"| {' | '.join(cells)} |"


def _train_segmenter(
    suspect: Segmenter, taken: Path, data: Path, folder: Path, seed: int, key: Path | None
) -> Result:
    """With a key, the run also logs the paper's pixel accuracy."""
    entries = dict(
        _base_=str(ROOT / "configs/segmentation" / suspect.config),
        train_cfg=dict(max_iters=suspect.steps, val_interval=suspect.steps),
        custom_hooks=[dict(type="WatermarkVerificationHook", key=str(key))] if key else [],
    )
    (config := folder / "suspect.py").write_text(
        "".join(f"{name} = {value!r}\n" for name, value in entries.items())
    )
    train(config, taken, data, folder, seed)
    monitored = {PIXEL_ACCURACY: logged(folder, PIXEL_ACCURACY)} if key else {}
    return dict(score=logged(folder, "mIoU")) | monitored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10, fashion-mnist, flowers and voc2007")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tier", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS), metavar="ROW")
    parser.add_argument("--all", action="store_true", help="give every row all of its keys")
    args = parser.parse_args()
    if args.tier == "gpu" and not torch.cuda.is_available():
        parser.error("the GPU tier needs a CUDA device")
    board = Board(args.data.resolve(), args.out.resolve(), args.tier)
    for run in (1, 0, 2, 3):
        for name in (name for name in args.rows if getattr(ROWS[name], args.tier)):
            wanted = run <= ROWS[name].keys and (args.all or not board.has_missed(name))
            if wanted if run else ROWS[name].clean:
                board.run(name, run)

    print("| Row | Marked | Caught | p-values | SSIM | PSNR | Score (clean) | mAcc or mPixelAcc |")
    print("|---" * 8 + "|", *map(board.line, ROWS), sep="\n")
    if p_values := board.clean_p_values():
        models = len({path.parent for path in p_values})
        print(f"{models} clean models, {len(p_values)} audits: p >= {min(p_values.values()):.2g}")
    if (released := board.release_folder(ROWS["cifar-jpeg"], 1)).joinpath("release.json").exists():
        print("Without the key:", search(released))


if __name__ == "__main__":
    main()
