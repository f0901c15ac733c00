"""The audit as one self-contained HTML page."""

import math
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from scipy.optimize import linear_sum_assignment

from ubias_mm.datasets import ledger
from ubias_mm.errors import in_a_line
from ubias_mm.evaluation.suspects.base import file_sha256
from ubias_mm.evaluation.verdict import Verdict
from ubias_mm.watermark.class_marks import MarksFinding
from ubias_mm.watermark.evidence import Finding
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.permutation_test import SAMPLES, SCORE_LEVELS
from ubias_mm.watermark.probe import Role

_BARS = 60
_MOST_CLASSES_NAMED, _CLASSES_LISTED = 3, 5
_RAREST_BAR, _ORDINARY = 1e-15, 0.01
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_ODDS = ("1 in 1", "1 in 1,000", "1 in a million", "1 in a billion", "1 in a trillion")


def render_report(verdict: Verdict, command: str, reveal: bool = False) -> str:
    """Unless `reveal` is set, it holds no draw, and no licensee but those that it names."""
    audit, key = verdict.audit, verdict.audit.key
    recalls = audit.matching.recalls(audit.counts[Role.CONTROL])
    marks, twins = audit.findings.get("class_marks"), audit.findings.get("twins")
    environment = Environment(
        loader=PackageLoader("ubias_mm.visualization", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["one_in"] = _one_in
    environment.filters["as_luck"] = lambda p: "Ordinary luck" if p > _ORDINARY else _one_in(p)
    return environment.get_template("report.html").render(
        verdict=verdict,
        reveal=reveal,
        command=command,
        dataset=dict(name=key.dataset, images=len(key.index), split=key.split, made=key.created),
        class_count=len(key.classes),
        class_names=in_a_line(key.classes, _CLASSES_LISTED),
        ledger_digest=file_sha256(path)
        if (path := ledger.path_of(key)) and path.exists()
        else None,
        others={n: p for n, p in verdict.licensees.items() if n not in verdict.named},
        scale=_odds_scale(verdict),
        segmentation=key.task == "seg",
        marks=marks,
        heat_map=_heat_map(key, marks, reveal) if isinstance(marks, MarksFinding) else None,
        marks_chart=marks and _null_chart(marks, SCORE_LEVELS),
        twins=twins,
        twins_chart=twins and _null_chart(twins, max(1, len(twins.null) - 1) / 100),
        twins_version=key.twins and key.twins.version,
        samples=SAMPLES,
        possibilities=key.class_marks.possibilities,
        protocol=key.class_marks.protocol,
        controls=[(key.classes[label], recall) for label, recall in sorted(recalls.items())],
        control_count=len(key.controls),
        control_bar=audit.control_accuracy()[1],
        date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        version=version("ubias_mm"),
    )


def _one_in(chance: float) -> str:
    """Rounded down to two digits, so that the odds are never overstated."""
    odds = 1 / chance * (1 + 1e-9)
    exponent = math.floor(math.log10(odds))
    if exponent >= 15:
        return f"1 in 10{str(exponent).translate(_SUPERSCRIPTS)}"
    unit = 10 ** max(0, exponent - 1)
    return f"1 in {int(odds // unit) * unit:,}"


def _odds_scale(verdict: Verdict) -> dict[str, Any]:
    """Places along a line on which each step is a thousand times rarer, from 0 to 1."""
    decades = 3 * (len(_ODDS) - 1)

    def place(chance: float) -> float:
        return min(1.0, abs(math.log10(chance)) / decades)

    return dict(
        ticks=[(step / (len(_ODDS) - 1), words) for step, words in enumerate(_ODDS)],
        usual=place(_ORDINARY),
        standard=place(verdict.alpha),
        found=place(verdict.p_value),
        beyond=verdict.p_value < 10**-decades,
        heads=int(-math.log2(verdict.p_value) + 1e-9),
    )


def _heat_map(key: Key, finding: MarksFinding, reveal: bool) -> dict[str, Any]:
    """Ordered by the answers alone: the suspect knows those, and must not learn the assignment."""
    shares, assignment = finding.shares, key.class_marks.assignment
    each = assignment.marks_per_group
    slots, marks = linear_sum_assignment(np.repeat(shares.T, each, axis=0), maximize=True)
    best = marks[np.argsort(slots)].reshape(-1, each)
    groups = np.argsort(-shares[best, np.arange(len(best))[:, None]].sum(axis=1), kind="stable")
    order = [*best[groups].ravel(), *sorted(set(range(len(shares))) - set(marks))]

    def name(position: int, group: int) -> str:
        if not reveal:
            return f"Class {position + 1}"
        members = np.flatnonzero(assignment.class_groups == group)
        names = [key.classes[member] for member in members[:_MOST_CLASSES_NAMED]]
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


def _null_chart(finding: Finding, unit: float) -> dict[str, Any]:
    """Bars on a logarithmic scale. Positions and heights are shares of the plot."""
    chances = finding.null
    values = np.flatnonzero(chances >= min(_RAREST_BAR, chances.max()))
    low, high = min(int(values[0]), finding.score), max(int(values[-1]), finding.score) + 1
    width = math.ceil((high - low) / _BARS)
    bars = np.bincount((values - low) // width, chances[values], math.ceil((high - low) / width))
    decades = max(2, math.ceil(-math.log10(bars[bars > 0].min()) + 0.1))
    span = len(bars) * width
    return dict(
        bars=[1 + math.log10(bar) / decades if bar else 0 for bar in bars],
        observed=(finding.score - low + 0.5) / span,
        score=finding.score / unit,
        levels=[(1 - d / decades, d) for d in range(0, decades + 1, math.ceil(decades / 6))],
        ticks=[(share, (low + share * span) / unit) for share in np.linspace(0, 1, 5)],
    )
