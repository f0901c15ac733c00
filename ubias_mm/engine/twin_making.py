"""The twins of a key: for how many images, for which, and in what order they are asked."""

from dataclasses import replace
from functools import partial

import numpy as np

from ubias_mm.engine.fit_inputs import FitInputs
from ubias_mm.engine.observing import prepare_observers
from ubias_mm.engine.pair_making import PairMaker
from ubias_mm.engine.selection import fill_quotas, queues_by_class, require_half
from ubias_mm.engine.settings import TwinSettings
from ubias_mm.engine.workbench import Arrays
from ubias_mm.ranks import in_shares
from ubias_mm.watermark.twin_pairs import Pairs
from ubias_mm.watermark.twins import Twins

_CHUNK = 128  # What a kill can lose.
_MOST_TRIED = 3  # Times the images that are wanted.
_CLASS_MARKS_KEEP = 0.1


def count_twins(settings: TwinSettings | None, changed: int, classes: int) -> int:
    """How many of the changed images get twins. Each of `classes` keeps one for its mark."""
    if settings is None:
        return 0
    if settings.take_all(changed):
        return changed
    wanted = max(changed - settings.class_marks, settings.least)
    kept = max(classes, round(_CLASS_MARKS_KEEP * changed))
    return max(0, min(wanted, settings.most, changed - kept))


def make_twins(
    inputs: FitInputs, wanted: np.ndarray, losses: np.ndarray, random_order: np.ndarray
) -> tuple[Twins | None, np.ndarray]:
    """The twins, after those of an earlier key, and the pixel digests of the new ones' files.

    Args:
        wanted: How many for each class that has markable images.
        losses: (images,) the task head's.
    """
    survey, settings, marking = inputs.survey, inputs.settings.twins, inputs.settings.marking
    earlier, total = inputs.earlier.twins if inputs.earlier else None, int(wanted.sum())
    if not settings or not total:
        return earlier, np.zeros(0, np.uint64)
    inputs.tell(f"Making twins for {total:,} images")
    observers, hardness = prepare_observers(inputs, settings, total, losses)
    priority = hardness if marking.selection == "hardest" else random_order
    rounds = -(-settings.queries // (2 * total))
    useful = min(total, int((survey.markable & survey.has_objects).sum()))
    useful += len(earlier.pairs) if earlier else 0
    maker = PairMaker(
        survey,
        settings,
        observers,
        marking.budget.tightened(settings.ssim_share, settings.margin_for(useful)),
        side=earlier.side if earlier else min(settings.side, *survey.shape),
        amplifications=earlier.amplifications if earlier else settings.amplifications[:rounds],
    )
    chunks: list[Arrays] = []

    def attempt(rows: list[int]) -> list[int]:
        rows = sorted(rows, key=lambda row: -np.nan_to_num(priority[row], nan=-np.inf))
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            if made := inputs.workbench.remember(f"pairs {chunk}", partial(_make, maker, chunk)):
                chunks.append(made)
            if len(rows) > _CHUNK:
                inputs.tell(f"  {sum(len(done['rows']) for done in chunks):,} of {total:,}")
        return [row for done in chunks for row in done["rows"].tolist()]

    queues = queues_by_class(survey.index.labels, survey.markable, priority)
    queues = [queue[: _MOST_TRIED * count] for queue, count in zip(queues, wanted, strict=True)]
    require_half(fill_quotas(queues, wanted, attempt), total, "twins", survey, marking.budget)
    pairs = Pairs.join([Pairs.from_arrays(chunk) for chunk in chunks])
    released = np.concatenate([chunk["released"] for chunk in chunks])
    return _with_plan(pairs, maker, settings, earlier), released


def _make(maker: PairMaker, rows: list[int]) -> Arrays:
    made = {row: pair for row, pair in zip(rows, in_shares(maker, rows), strict=True) if pair}
    if not made:
        return {}
    released = np.array([entry.released_digests for entry in made.values()], np.uint64).ravel()
    pairs = Pairs.join([entry.pair for entry in made.values()])
    return pairs.as_arrays() | dict(rows=np.array(list(made)), released=released)


def _with_plan(
    pairs: Pairs, maker: PairMaker, settings: TwinSettings, earlier: Twins | None
) -> Twins:
    """Every pair once, hardest first, then again in further rounds while the queries last."""
    turns, places = np.divmod(np.arange(len(pairs) * len(maker.amplifications)), len(pairs))
    plan = np.stack([places, turns], 1)[: settings.queries // 2].astype(np.int32)
    if not earlier:
        return Twins(pairs, maker.side, list(maker.amplifications), plan, settings.leading_queries)
    # The earlier audit stays a prefix of this one, and a new pair is asked as often as an old one.
    plan = plan[: len(pairs) * len(earlier.plan) // len(earlier.pairs)]
    plan[:, 0] += len(earlier.pairs)
    return replace(
        earlier,
        pairs=Pairs.join([earlier.pairs, pairs]),
        plan=np.concatenate([earlier.plan, plan]),
        leading_queries=min(earlier.leading_queries, earlier.plan.size),
    )
