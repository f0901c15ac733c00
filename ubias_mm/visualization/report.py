"""The audit as one self-contained HTML page."""

import math
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from scipy.optimize import linear_sum_assignment

from ubias_mm.evaluation.probes import Kind
from ubias_mm.evaluation.verdict import Evidence, Verdict
from ubias_mm.watermark.permutation_test import SAMPLES, SCORE_LEVELS

_BARS = 60
_MOST_CLASSES_NAMED = 3


def render_report(verdict: Verdict, reveal: bool = False) -> str:
    """Of the assignment, the page holds only the score and the p-value, unless `reveal` is set."""
    evidence = verdict.evidence
    key = evidence.key
    recalls = evidence.matching.recalls(evidence.counts[Kind.CONTROL])
    environment = Environment(
        loader=PackageLoader("ubias_mm.visualization", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["one_in"] = _one_in
    return environment.get_template("report.html").render(
        verdict=verdict,
        reveal=reveal,
        segmentation=key.task == "seg",
        heat_map=_heat_map(evidence, reveal),
        null=_null_chart(evidence),
        exact=evidence.null.exact,
        samples=SAMPLES,
        possibilities=key.assignment.possibilities,
        protocol_version=key.protocol.version,
        controls=[(key.classes[label], recall) for label, recall in sorted(recalls.items())],
        opposite_weight=key.protocol.opposite_weight,
        handicapped=key.protocol.handicaps is not None,
        control_count=len(key.protocol.controls),
        control_bar=evidence.control_accuracy()[1],
        date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        version=version("ubias_mm"),
    )


def _one_in(chance: float) -> str:
    """Rounded down to two digits, so that the odds are never overstated."""
    odds = 1 / chance * (1 + 1e-9)
    exponent = math.floor(math.log10(odds))
    if exponent >= 15:
        return f"1 in 10^{exponent}"
    unit = 10 ** max(0, exponent - 1)
    return f"1 in {int(odds // unit) * unit:,}"


def _heat_map(evidence: Evidence, reveal: bool) -> dict[str, Any]:
    """Ordered by the answers alone: the suspect knows those, and must not learn the assignment."""
    shares, assignment = evidence.shares, evidence.key.assignment
    each = assignment.marks_per_group
    slots, marks = linear_sum_assignment(np.repeat(shares.T, each, axis=0), maximize=True)
    best = marks[np.argsort(slots)].reshape(-1, each)
    groups = np.argsort(-shares[best, np.arange(len(best))[:, None]].sum(axis=1), kind="stable")
    order = [*best[groups].ravel(), *sorted(set(range(len(shares))) - set(marks))]

    def name(position: int, group: int) -> str:
        if not reveal:
            return f"Class {position + 1}"
        members = np.flatnonzero(assignment.class_groups == group)
        names = [evidence.key.classes[member] for member in members[:_MOST_CLASSES_NAMED]]
        return ", ".join(names) + (", ..." if len(members) > len(names) else "")

    rows = [
        (
            name(position, group),
            [
                (shares[mark, group], reveal and mark in assignment.group_marks[group])
                for mark in order
            ],
        )
        for position, group in enumerate(groups)
    ]
    return dict(marks=[mark + 1 if reveal else n + 1 for n, mark in enumerate(order)], rows=rows)


def _null_chart(evidence: Evidence) -> dict[str, Any]:
    """Bars on a logarithmic scale. Positions and heights are shares of the plot."""
    chances = evidence.null.probabilities
    values = np.flatnonzero(chances)
    low, high = min(values[0], evidence.score), max(values[-1], evidence.score) + 1
    width = math.ceil((high - low) / _BARS)
    bars = np.bincount((values - low) // width, chances[values], math.ceil((high - low) / width))
    decades = max(2, math.ceil(-math.log10(bars[bars > 0].min()) + 0.1))
    span = len(bars) * width
    return dict(
        bars=[1 + math.log10(bar) / decades if bar else 0 for bar in bars],
        observed=(evidence.score - low + 0.5) / span,
        score=evidence.score / SCORE_LEVELS,
        levels=[(1 - d / decades, d) for d in range(0, decades + 1, math.ceil(decades / 6))],
        ticks=[(share, (low + share * span) / SCORE_LEVELS) for share in np.linspace(0, 1, 5)],
    )
