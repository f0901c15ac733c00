"""Which suspects do the defaults catch? Fits fresh keys, marks, trains and verifies.

Finished runs are kept in OUT, so the same command resumes, and several copies of it share the
work. It ends with the table.
"""

import argparse
import csv
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import filelock
import numpy as np
import torch
from classifiers import Classifier, Recipe, read_split
from derived_data import dataset
from detection import ROOT, logged, release, train
from keyless import search
from PIL import Image
from scoreboard_rows import ROWS, Row, Segmenter, as_grey

import ubias_mm

FEW_QUERIES = 500
COLUMNS = (
    *("Row", "Changed", "p", "p, labels", f"p, {FEW_QUERIES} queries", "Twins", "Class marks"),
    *("SSIM", "PSNR", "Score (clean)", "mAcc"),
)
Result = dict[str, Any]


@dataclass
class Board:
    """Run 0 of a row is its clean model. Each later one has a new key, and its number as seed."""

    data: Path
    out: Path
    tier: str

    def dataset(self, row: Row) -> Path:
        return dataset(row.data, self.data, self.out / "data")

    def release_folder(self, row: Row, run: int) -> Path:
        return self.out / f"releases/{row.data}-{row.rate or 'default'}-{run}"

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
            result = {name: record[name] for name in ("ssim", "psnr", "fit_seconds")}
            result["changed"] = record["marked"] / record["images"]
        taken = released / "marked" if run else data
        if isinstance(suspect, Segmenter):
            result["score"] = _train_segmenter(suspect, taken, data, folder, run)
        else:
            result["score"] = self._train_classifier(row, suspect, taken, folder, run)
        return result | self.audit(name, run, released / "owner.key") if run else result

    def _train_classifier(
        self, row: Row, recipe: Recipe, taken: Path, folder: Path, seed: int
    ) -> float:
        data = self.dataset(row)
        images, targets = read_split(data if row.teacher else taken, "train")
        model = Classifier(recipe, targets.max() + 1, seed)
        if row.teacher:
            targets = self._classifier(row.teacher, seed, model.classes).scores(images)
        if row.marked_share < 1:
            kept = model.random.random(len(images)) < row.marked_share
            originals = read_split(data, "train")[0]
            images = [a if k else b for a, b, k in zip(images, originals, kept, strict=True)]
        images = list(map(row.alter, images)) if row.alter else images
        model.train_once(folder / "weights.pth", images, targets)
        images, labels = read_split(data, "test" if (data / "test").exists() else "val")
        images = list(map(row.alter, images)) if row.alter else images
        return float(100 * np.mean(model.scores(images).argmax(1) == labels))

    def _classifier(self, name: str, run: int, classes: int) -> Classifier:
        model = Classifier(getattr(ROWS[name], self.tier), classes, run)
        model.load(self.run_folder(name, run) / "weights.pth")
        return model

    def audit(self, name: str, run: int, key_path: Path) -> Result:
        """The p-values from scores, from labels alone, and from the first few queries."""
        row, folder = ROWS[name], self.run_folder(name, run)
        key = ubias_mm.Key.load(key_path)
        if isinstance(suspect := getattr(row, self.tier), Segmenter):
            checkpoint = folder / f"iter_{suspect.steps}.pth"
            return _audit_segmenter(key, checkpoint, folder / f"{key_path.parent.name}-answers")
        with filelock.FileLock(key_path.with_name("lock")):
            if not (probes := key_path.with_name("probes")).exists():
                ubias_mm.probes(probes, key)
        paths = sorted(probes.iterdir())
        # A model that trained without colour is served without it. Other changes were one-offs.
        prepare = as_grey if row.alter is as_grey else np.asarray
        images = [prepare(np.asarray(cv2.imread(str(p), cv2.IMREAD_COLOR_RGB))) for p in paths]
        scores = self._classifier(name, run, len(key.classes)).scores(images)
        scored, labelled = (
            folder / f"{key_path.parent.name}-{n}.csv" for n in ("scores", "labels")
        )
        _write_answers(scored, key.classes, paths, scores.tolist())
        _write_answers(labelled, ["label"], paths, [[key.classes[c]] for c in scores.argmax(1)])
        return _figures(ubias_mm.verify(key, answers=scored)) | dict(
            p_labels=ubias_mm.verify(key, answers=labelled).p_value,
            p_few=ubias_mm.verify(key, answers=scored, queries=FEW_QUERIES).p_value,
        )

    def clean_p_values(self) -> dict[Path, float]:
        """Of each clean model under every key of its dataset."""
        found = {}
        for name, row in ROWS.items():
            keys = self.out.glob(f"releases/{row.data}-*/owner.key")
            for key in keys if row.clean and self.result(name, 0) else ():
                path = self.run_folder(name, 0) / f"p-{key.parent.name}.json"
                if not path.exists():
                    path.write_text(json.dumps(self.audit(name, 0, key)["p"]))
                found[path] = json.loads(path.read_text())
        return found

    def line(self, name: str) -> str:
        row, results = ROWS[name], list(self.results(name).values())
        if not results:
            return f"| {name} | not run |" + " |" * (len(COLUMNS) - 2)

        def mean(figure: str) -> float:
            return statistics.mean(result[figure] for result in results)

        def each(figure: str, form: str = ".0e") -> str:
            return ", ".join(f"{result[figure]:{form}}" for result in results if figure in result)

        clean = self.result(name, 0) if row.clean else None
        cells = [
            name,
            f"{mean('changed'):.0%}",
            *map(each, ("p", "p_labels", "p_few", "p_twins", "p_class_marks")),
            f"{mean('ssim'):.4f}",
            f"{mean('psnr'):.1f}",
            each("score", ".1f") + (f" ({clean['score']:.1f})" if clean else ""),
            each("mAcc", ".0f"),
        ]
        return f"| {' | '.join(cells)} |"


def _figures(verdict: ubias_mm.Verdict) -> Result:
    found = {f"p_{name}": k["p_value"] for name, k in verdict.evidence.items() if k["queries"]}
    if verdict.mean_class_accuracy is not None:
        found["mAcc"] = 100 * verdict.mean_class_accuracy
    return found | dict(p=verdict.p_value)


def _write_answers(path: Path, heads: list[str], probes: list[Path], rows: list[Any]) -> None:
    with path.open("w", newline="") as file:
        named = ([probe.name, *row] for probe, row in zip(probes, rows, strict=True))
        csv.writer(file).writerows([["file", *heads], *named])


def _audit_segmenter(key: ubias_mm.Key, checkpoint: Path, saved: Path) -> Result:
    if not saved.exists():
        config = checkpoint.with_name("suspect.py")
        ubias_mm.verify(key, model=config, checkpoint=checkpoint, save_answers=saved)
    with tempfile.TemporaryDirectory() as bare:
        for path in saved.iterdir():  # Saving again drops the scores.
            Image.open(path).save(Path(bare, path.name))
        return _figures(ubias_mm.verify(key, answers=saved)) | dict(
            p_labels=ubias_mm.verify(key, answers=bare).p_value,
            p_few=ubias_mm.verify(key, answers=saved, queries=FEW_QUERIES).p_value,
        )


def _train_segmenter(suspect: Segmenter, taken: Path, data: Path, folder: Path, seed: int) -> float:
    entries = dict(
        _base_=str(ROOT / "configs/segmentation" / suspect.config),
        train_cfg=dict(max_iters=suspect.steps, val_interval=suspect.steps),
    )
    (config := folder / "suspect.py").write_text(
        "".join(f"{name} = {value!r}\n" for name, value in entries.items())
    )
    train(config, taken, data, folder, seed, mixed=True)
    return logged(folder, "mIoU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds cifar10, fashion-mnist, flowers and voc2007")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tier", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS), metavar="ROW")
    parser.add_argument("--runs", type=int, nargs="*", default=[1, 0, 2], help="0 is the clean one")
    args = parser.parse_args()
    if args.tier == "gpu" and not torch.cuda.is_available():
        parser.error("the GPU tier needs a CUDA device")
    board = Board(args.data.resolve(), args.out.resolve(), args.tier)
    for run in args.runs:
        for name in (name for name in args.rows if getattr(ROWS[name], args.tier)):
            if run <= ROWS[name].keys if run else ROWS[name].clean:
                board.run(name, run)

    print(f"| {' | '.join(COLUMNS)} |")
    print("|---" * len(COLUMNS) + "|", *map(board.line, args.rows), sep="\n")
    if p_values := board.clean_p_values():
        models = len({path.parent for path in p_values})
        print(f"{models} clean models, {len(p_values)} audits: p >= {min(p_values.values()):.2g}")
    if (released := board.release_folder(ROWS["cifar-jpeg"], 1)).joinpath("release.json").exists():
        print("Without the key:", search(released))


if __name__ == "__main__":
    main()
