"""`rehearse`: will a model that trains on the release be caught, and at what cost?"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ubias_mm.apis.verify import verify
from ubias_mm.datasets.coverage import locate_in_key, read_covered_split
from ubias_mm.datasets.survey import PHOTO_SIDE
from ubias_mm.datasets.uncovered import covered_part
from ubias_mm.engine.rehearsal_data import RehearsalData
from ubias_mm.engine.stand_in import METRIC_NAMES, StandIn
from ubias_mm.errors import UbiasError
from ubias_mm.visualization.sheet import SHEET_COLUMNS, require_sheet_place, save_private_sheet
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.quality import COLOUR_BUDGET, summarise

MOST_EPOCHS = 100
LEAST_STEPS = 20
_LEAST_EPOCHS = 2  # Sooner, even a release that a real suspect shows clearly is missed.
_TRAINING_SHARE = 0.85  # Of the time that is left; the rest goes to evaluating and verifying.


@dataclass(frozen=True)
class StandInResult:
    """One stand-in, trained on the marked and on the clean data. Scores are in percent."""

    name: str
    epochs: float
    verdict: str
    p_value: float
    score: float
    clean_verdict: str
    clean_p_value: float
    clean_score: float


@dataclass(frozen=True)
class Rehearsal:
    """It has passed if every stand-in that trained on the marked data was detected."""

    passed: bool
    advice: str
    metric: str
    stand_ins: list[StandInResult]
    ssim: float
    psnr: float
    min_ssim: float
    min_psnr: float
    sheet: str | None


def rehearse(
    data: str | Path,
    key: str | Path | Key,
    *,
    minutes: float = 10,
    sheet: str | Path | None = None,
    pretrained: str | Path | None = None,
) -> Rehearsal:
    """Train stand-in suspects on marked and clean data, and verify them.

    It uses a throwaway assignment and throwaway coins, so nothing here depends on the key's own,
    and the key stays as it is.

    Args:
        data: The dataset that the key was fitted on.
        minutes: The time budget. More of it makes the stand-ins more like real suspects.
        sheet: A PNG to write, of the marked images with the lowest SSIM.
        pretrained: For photos, a local weights file for the fine-tuned stand-in, or "none".
    """
    if not minutes > 0:
        raise UbiasError("--minutes must be positive.")
    deadline = time.monotonic() + 60 * minutes
    key = Key.load(key)
    key.require_release("be rehearsed")
    if key.multilabel:
        raise UbiasError(
            f"{key.path}: the stand-ins take one label an image, and this key has several. Train "
            "your own model on a copy from `ubias mark`, and verify it."
        )
    source, _ = covered_part(key, read_covered_split(key, data))
    if sheet:
        require_sheet_place(sheet, key, source.root)
    rows = locate_in_key(key, source, data)
    throwaway, stand_ins = key.with_throwaway_draws(), _stand_ins(key, pretrained)
    sets = RehearsalData(throwaway, source, rows, stand_ins[0])
    if sheet:
        save_private_sheet(sheet, sets.worst_pairs(SHEET_COLUMNS))

    step_times = [stand_in.seconds_a_step(sets.clean) for stand_in in stand_ins]
    results = []
    for done, (stand_in, step_time) in enumerate(zip(stand_ins, step_times, strict=True)):
        seconds = _TRAINING_SHARE * (deadline - time.monotonic()) / (len(stand_ins) - done)
        results.append(_compare(stand_in, sets, throwaway, int(seconds / 2 / step_time)))
    return Rehearsal(
        passed=all(result.verdict == "detected" for result in results),
        advice=_advice(key, results, minutes),
        metric=METRIC_NAMES[key.task],
        stand_ins=results,
        sheet=str(sheet) if sheet else None,
        **summarise(list(sets.qualities.values())),
    )


def _stand_ins(key: Key, pretrained: str | Path | None) -> list[StandIn]:
    side = min(key.controls.shape)
    kinds = ["scratch"] if side < PHOTO_SIDE else ["photos_scratch", "photos_finetuned"]
    if pretrained == "none":
        kinds, pretrained = kinds[:1], None
    return [StandIn(key.task, kind, key.classes, side, pretrained) for kind in kinds]


def _compare(stand_in: StandIn, sets: RehearsalData, key: Key, steps: int) -> StandInResult:
    steps_an_epoch = len(sets.clean) / stand_in.batch_size
    steps = max(LEAST_STEPS, min(steps, max(1000, int(MOST_EPOCHS * steps_an_epoch))))
    outcomes: list[Any] = []
    for name, items in (("marked", sets.marked), ("clean", sets.clean)):
        trained = stand_in.train(
            items, sets.held_out, steps, f"{stand_in.name}, {name} data", seed=0
        )
        verdict = verify(key, model=trained.suspect)
        outcomes += [verdict.verdict, verdict.p_value, trained.score]
    return StandInResult(stand_in.name, steps / steps_an_epoch, *outcomes)


def _advice(key: Key, results: list[StandInResult], minutes: float) -> str:
    missed = [result for result in results if result.verdict != "detected"]
    if not missed:
        return "Every stand-in was caught. Look at the worst images before you release."
    longer = f"rehearse for longer (--minutes {3 * minutes:g})"
    if all(result.verdict == "inconclusive" for result in missed):
        return f"A stand-in did not learn the task itself, which says little of the mark: {longer}."
    if (epochs := min(result.epochs for result in missed)) < _LEAST_EPOCHS:
        return f"A stand-in had only {epochs:.1f} epochs, which says little of the mark: {longer}."
    rate, budget = key.num_changed / len(key.index), key.budget
    changes = [f"more marked images (--rate {min(1, 2 * rate):.2g})"] if rate < 0.9 else []
    if budget.psnr > COLOUR_BUDGET.psnr or budget.ssim > COLOUR_BUDGET.ssim:
        changes.insert(0, "the default strength (no --psnr or --ssim)")
    else:
        changes.append(
            f"stronger marks (--psnr {budget.psnr - 3:g} --ssim {max(0, 2 * budget.ssim - 1):.3g})"
        )
    advice = f"The mark is too weak for a stand-in. Fit a new key with {' or '.join(changes)}."
    if epochs < 20:
        advice += f" Marks are learned late, and real suspects train for longer, so also {longer}."
    return advice
