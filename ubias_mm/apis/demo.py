"""`demo`: the whole story on generated data, offline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ubias_mm.apis.fit import fit
from ubias_mm.apis.mark import MarkResult, mark
from ubias_mm.apis.verify import verify
from ubias_mm.datasets import synthetic
from ubias_mm.datasets.fit_dataset import Labelled
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.release import require_empty
from ubias_mm.engine.stand_in import METRIC_NAMES, StandIn
from ubias_mm.errors import UbiasError
from ubias_mm.evaluation.verdict import Verdict
from ubias_mm.visualization.sheet import save_sheet

# More and stronger marks than a release needs, since these models train for about a minute.
_MARKING: dict[str, dict[str, Any]] = dict(
    cls=dict(rate=0.5, ssim=0.975), seg=dict(rate=0.75, psnr=35, ssim=0.96)
)
_BRIEF_FIT = dict(
    cls={"train_cfg.max_iters": 250, "twins.most": 300}, seg={"train_cfg.max_iters": 250}
)
_TRAINING_STEPS = dict(cls=1300, seg=1400)


@dataclass(frozen=True)
class DemoResult:
    release: MarkResult
    cheating: Verdict
    clean: Verdict
    cheating_score: str
    clean_score: str
    picture: Path
    report: Path


def demo(
    task: str = "cls", out: str | Path = "ubias-demo", tell: Callable[[str], object] = print
) -> DemoResult:
    """Fit a key, mark a dataset, train a model on each version, and verify both.

    Args:
        task: "cls" or "seg".
        out: A new or empty folder for the data, the key and the results.
        tell: Is told of each step.
    """
    if task not in METRIC_NAMES:
        raise UbiasError(f"There is no task {task!r}. Choose cls or seg.")
    out = Path(out)
    require_empty(out)
    data, copy = out / "data", out / "marked"
    picture, report = out / "before_after.png", out / "report.html"

    tell("[1/5] Generating a dataset of shapes")
    write = synthetic.write_classification if task == "cls" else synthetic.write_segmentation
    write(data, dict(train=400, test=50), seed=0)
    tell("[2/5] Fitting a key")
    key = fit(
        data, out / "demo.key", pretrained="none", cfg_options=_BRIEF_FIT[task], **_MARKING[task]
    )
    tell("[3/5] Marking a copy")
    release = mark(data, copy, key)
    original, marked, held_out = _load(data, "train"), _load(copy, "train"), _load(data, "test")
    pairs = [(a, b) for (a, _), (b, _) in zip(original, marked, strict=True) if (a != b).any()]
    save_sheet(picture, sorted(pairs, key=lambda pair: -pair[0].std(axis=(0, 1)).mean())[:80:10])

    steps = _TRAINING_STEPS[task]
    stand_in = StandIn(task, "scratch", key.classes, len(original[0][0]))
    tell("[4/5] Training a model on the marked copy")
    cheating = stand_in.train(marked, held_out, steps, "Training on marked data", seed=0)
    tell("[5/5] Training a model on the clean data")
    clean = stand_in.train(original, held_out, steps, "Training on clean data", seed=0)
    return DemoResult(
        release=release,
        cheating=verify(key, model=cheating.suspect, report=report),
        clean=verify(key, model=clean.suspect),
        cheating_score=f"{METRIC_NAMES[task]} {cheating.score:.1f}",
        clean_score=f"{METRIC_NAMES[task]} {clean.score:.1f}",
        picture=picture,
        report=report,
    )


def _load(data: Path, split: str) -> list[Labelled]:
    source = read_source(data, split)
    return [(sample.read().pixels, source.labels(sample)) for sample in source.samples]
