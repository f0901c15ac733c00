"""The paper's DWN and its baselines beside the default, each on the same small suspect.

Finished steps are kept in OUT, so the same command resumes.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detection import ROOT, SUITES, key_in, release, train

import ubias_mm
from ubias_mm.apis.mark import write_copy
from ubias_mm.datasets.coverage import read_covered_split
from ubias_mm.datasets.pipelines import load_config
from ubias_mm.engine.launch import build_runner

SUSPECTS = dict(
    cifar10="classification/deeper-cnn_cifar10.py", voc07="segmentation/fcn-small_voc07.py"
)


@dataclass(frozen=True)
class Row:
    """`folder` holds the key and the copy. `reported` is the paper's SSIM, time and mAcc."""

    folder: str
    fit: dict[str, Any] = field(default_factory=dict)
    reported: str = ""
    flips: bool = True


def rows_for(suite: str, auxiliary: str, paper: str) -> dict[str, Row]:
    dwn = dict(preset=paper, auxiliary=auxiliary)
    if suite == "voc07":
        tiles, reported = dict(preset="paper-tiles", split="trainval"), "79% of runs over 0.2"
        large = tiles | dict(cfg_options={"model.hider.cell_size": 2})
        return {
            **{f"8x8, key {n}": Row(f"tiles-8-{n}", tiles, reported) for n in (1, 2, 3)},
            "16x16": Row("tiles-16", large),
            paper: Row(paper, dwn | dict(split="trainval"), reported),
        }
    noise = dict(preset="noise-patch")
    return {
        "noise patch, no flips": Row("noise-patch", noise, "mAcc ~60", flips=False),
        "noise patch": Row("noise-patch", noise, "mAcc ~20"),
        "overlay": Row("overlay", dict(preset="overlay", auxiliary=auxiliary)),
        "BadNets": Row("badnets", dict(preset="badnets"), "SSIM 0.8569, 0.00017 ms"),
        "Blended": Row("blended", dict(preset="blended"), "SSIM 0.9775, 0.0025 ms"),
        paper: Row(paper, dwn, "SSIM 0.9785, 1.07 ms, mAcc ~64"),
        f"{paper}, 5 marks": Row(f"{paper}-5", dwn | dict(auxiliary_classes=5)),
        "default": Row("default", dict(rate=SUITES[suite].rate)),
    }


def suspect_config(base: Path, path: Path, key: ubias_mm.Key, flips: bool) -> Path:
    """A backdoor's labels change, so there is no copy of it on disk, and the transform marks."""
    cfg = load_config(base)
    pipeline = cfg.train_dataloader.dataset.pipeline
    pipeline[:] = [step for step in pipeline if flips or step.type != "RandomFlip"]
    if key.class_marks.embedder.changes_labels:
        pipeline.insert(1, dict(type="EmbedWatermark", key=str(key.path)))
    cfg.dump(path)
    return path


def experiment_copy(data: Path, out: Path, key: ubias_mm.Key) -> Path:
    """`mark` refuses a small key, and the transform would run its U-Net in every epoch."""
    if not out.exists():
        write_copy(key, read_covered_split(key, data), data, out)
    return out


def evaluate(config: Path, checkpoint: Path, data: Path, key: ubias_mm.Key, record: Path) -> Any:
    if not record.exists():
        cfg = load_config(config)
        cfg.test_dataloader.dataset.data_root = str(data)
        images = 1000 if key.task == "cls" else 0
        hook = dict(type="WatermarkVerificationHook", key=str(key.path), test_images=images)
        cfg.update(load_from=str(checkpoint), custom_hooks=[hook], log_level="ERROR")
        cfg.work_dir = str(record.with_suffix(""))
        metrics = build_runner(cfg).test()
        record.write_text(json.dumps({name: float(value) for name, value in metrics.items()}))
    metrics = json.loads(record.read_text())
    return {name.removeprefix("watermark/"): value for name, value in metrics.items()}


def cells(key: ubias_mm.Key, cheating: Any, clean: Any) -> dict[str, str]:
    def both(name: str, digits: int) -> str:
        return f"{cheating[name]:.{digits}f} ({clean[name]:.{digits}f})"

    p_values = f"{10 ** -cheating['evidence']:.1e} ({10 ** -clean['evidence']:.2f})"
    verdicts = {
        "Over the threshold": " (".join(
            ("no", "yes")[int(m["over_threshold"])] for m in (cheating, clean)
        )
        + ")",
        "p-value": p_values + " *" * bool(key.why_not_for_release),
    }
    if key.task == "seg":
        return {"mIoU": both("mIoU", 1), "mPixelAcc": both("mPixelAcc", 3), **verdicts}
    return {
        "SSIM": f"{cheating['SSIM']:.4f}",
        "PSNR": f"{cheating['PSNR']:.1f}",
        "ms an image": f"{cheating['ms_per_image']:.2f}",
        "Accuracy": both("accuracy/top1", 1),
        "mAcc": both("mAcc", 0),
        "Attack success": both("ASR", 0),
        "Loss gap": both("loss_gap", 2),
        **verdicts,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["cifar10", "voc07"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--auxiliary", default="fashion-mnist", help="as `ubias fit` takes it")
    parser.add_argument("--paper", choices=["paper", "paper-small"], default="paper-small")
    parser.add_argument("--suspect", type=Path, help="a config in place of the small suspect")
    parser.add_argument("--only", nargs="+", metavar="ROW", help="run only these rows")
    args = parser.parse_args()
    data, out = args.data.resolve(), args.out.resolve()
    base = args.suspect or ROOT / "configs" / SUSPECTS[args.suite]

    table = []
    for name, row in rows_for(args.suite, args.auxiliary, args.paper).items():
        if args.only and name not in args.only:
            continue
        folder, run = out / row.folder, "model" if row.flips else "model-no-flips"
        key, copy = key_in(folder, data, **row.fit), data
        if not key.why_not_for_release:
            copy = Path((record := release(data, folder))["out"])
            print(f"{name}: SSIM {record['ssim']:.4f}, PSNR {record['psnr']:.1f} in the copy")
        elif not key.class_marks.embedder.changes_labels:
            copy = experiment_copy(data, folder / "marked", key)
        config = suspect_config(base, folder / f"{run}.py", key, row.flips)
        model = train(config, copy, data, folder / run, seed=1)
        cheating = evaluate(base, model, data, key, folder / f"{run}-metrics.json")
        clean_model = train(base, data, data, out / "clean", seed=0)
        clean = evaluate(base, clean_model, data, key, folder / "clean-metrics.json")
        table.append({"Method": name, **cells(key, cheating, clean), "The paper": row.reported})

    print("In brackets: the clean model under the same key. *: a key that gives no verdict.\n")
    for line in (table[0], ["---"] * len(table[0]), *(row.values() for row in table)):
        print(f"| {' | '.join(line)} |")


if __name__ == "__main__":
    main()
