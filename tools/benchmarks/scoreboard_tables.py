"""The scoreboard's results as Markdown. A cell has a figure for each key, or their mean."""

import json
import statistics
from collections.abc import Iterable, Iterator, Sequence

from methods import Result
from scoreboard_rows import CARELESS, CONTESTS, EVASIONS, OURS, RIVALS, SUSPECTS
from scoreboard_runs import Board

from ubias_mm.watermark.evidence import DEFAULT_ALPHA

Cells = Sequence[str]


def tables(board: Board) -> Iterator[str]:
    heads = "Changed", "p", "p, labels", "p, 500 queries", "Twins", "Class marks", "SSIM", "PSNR"
    yield _table(["Suspect", *heads, "Score (clean)"], _suspects(board))
    yield _table(["Evasion", "p", "p, labels", "Points given up"], _evasions(board))
    figures = "SSIM", "PSNR", "p, 4,000 queries", "p, all", "p, labels", "Queries needed", "Score"
    yield _table(["Suspect", "Method", *figures, "Seconds"], _contests(board))
    for path in sorted(board.out.glob("releases/*/keyless.json")):
        ratios = (f"{n} {found['ratio']:.2f}" for n, found in json.loads(path.read_text()).items())
        yield f"Keyless searches in {path.parent.name}, over chance: {', '.join(ratios)}"
    if p_values := board.clean_p_values():
        models = len({path.parent for path in p_values})
        yield f"{models} clean models, {len(p_values)} audits: p >= {min(p_values.values()):.2g}"


def _table(heads: Cells, rows: Iterable[Cells]) -> str:
    return (
        "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows)) + "\n"
    )


def _each(results: Iterable[Result], figure: str, form: str = ".0e") -> str:
    return ", ".join(f"{result[figure]:{form}}" for result in results if figure in result)


def _mean(results: Iterable[Result], figure: str, form: str) -> str:
    return f"{statistics.mean(result[figure] for result in results):{form}}"


def _suspects(board: Board) -> Iterator[Cells]:
    for name in SUSPECTS:
        if results := list(board.results(name).values()):
            clean = board.result(name, 0)
            yield [
                name,
                f"{results[0]['marked'] / results[0]['images']:.1%}",
                *(_each(results, figure) for figure in ("p", "p_labels")),
                _each([result["p_at"] for result in results], "500"),
                *(_each(results, figure) for figure in ("p_twins", "p_class_marks")),
                _mean(results, "ssim", ".4f"),
                _mean(results, "psnr", ".1f"),
                _each(results, "score", ".1f") + (f" ({clean['score']:.1f})" if clean else ""),
            ]


def _evasions(board: Board) -> Iterator[Cells]:
    found: dict[str, list[Result]] = {}
    for name, row in EVASIONS.items():
        for run, result in board.results(name).items():
            if careless := board.result(str(row.careless), run):
                cost = result.get("careless_score", careless["score"]) - result["score"]
                found.setdefault(name, []).append(result | dict(cost=cost))
    for result in board.results(CARELESS).values():
        for name, audit in result["interfaces"].items():
            cost = result["score"] - result["interface_scores"][name]
            found.setdefault(name, []).append(audit | dict(cost=cost))
    for name, results in found.items():
        yield [name, _each(results, "p"), _each(results, "p_labels"), _each(results, "cost", ".1f")]


def _contests(board: Board) -> Iterator[Cells]:
    for name in CONTESTS:
        for method in (OURS, *RIVALS):
            row = name if method == OURS else f"{name}-{method}"
            if results := list(board.results(row).values()):
                yield [
                    name,
                    method,
                    _mean(results, "ssim", ".4f"),
                    _mean(results, "psnr", ".1f"),
                    _each([result["p_at"] for result in results], "4000"),
                    *(_each(results, figure) for figure in ("p", "p_labels")),
                    ", ".join(map(queries_needed, results)),
                    _mean(results, "score", ".1f"),
                    _mean(results, "fit_seconds", ".0f"),
                ]


def queries_needed(result: Result) -> str:
    """The least of the budgets from which on the suspect is caught."""
    curve = {int(n): p for n, p in result["p_at"].items() if int(n) < result["queries"]}
    needed = "never"
    for queries, p_value in reversed([*curve.items(), (result["queries"], result["p"])]):
        if p_value > DEFAULT_ALPHA:
            break
        needed = str(queries)
    return needed
