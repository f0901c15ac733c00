"""What the scoreboard needs of a way to mark a dataset, and ubias_mm as one."""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
from classifiers import Images
from detection import release

import ubias_mm
from ubias_mm.evaluation.suspects.answer_table import ABSTAIN

Result = dict[str, Any]


class Method(Protocol):
    """`folder` holds one release: its secret, and the copy `marked`."""

    def release(self, data: Path, folder: Path, rate: float | None) -> Result:
        """Make it, unless that is done. Returns marked, images, ssim, psnr and fit_seconds."""

    def probes(self, data: Path, folder: Path) -> Images:
        """In the order in which they are asked."""

    def test(
        self, data: Path, folder: Path, scores: np.ndarray, budgets: Sequence[int | None]
    ) -> list[Result]:
        """`p` for each number of queries, or for all. `scores` are an `Interface`'s."""


@dataclass(frozen=True)
class Ubias:
    """With these arguments of `fit`."""

    options: Mapping[str, Any] = field(default_factory=dict)

    def release(self, data: Path, folder: Path, rate: float | None) -> Result:
        return release(data, folder, rate=rate, **self.options)

    def probes(self, data: Path, folder: Path) -> Images:
        if not (folder / "probes").exists():
            ubias_mm.probes(folder / "probes", folder / "owner.key")
        paths = sorted(folder.glob("probes/*"))
        return [np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) for path in paths]

    def test(
        self, data: Path, folder: Path, scores: np.ndarray, budgets: Sequence[int | None]
    ) -> list[Result]:
        key = ubias_mm.Key.load(folder / "owner.key")
        with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as file:
            table = csv.writer(file)
            table.writerow(["file", "label", *([] if scores.dtype == bool else key.classes)])
            for path, row in zip(sorted(folder.glob("probes/*")), scores, strict=True):
                label = ABSTAIN if np.isnan(row).all() else key.classes[np.nanargmax(row)]
                cells = [] if scores.dtype == bool else ["" if np.isnan(s) else s for s in row]
                table.writerow([path.name, label, *cells])
            file.flush()
            return [figures(ubias_mm.verify(key, answers=file.name, queries=n)) for n in budgets]


def figures(verdict: ubias_mm.Verdict) -> Result:
    found = {f"p_{name}": k["p_value"] for name, k in verdict.evidence.items() if k["queries"]}
    return found | dict(p=verdict.p_value, queries=verdict.queries, verdict=verdict.verdict)
