"""The paper's pictures. They show marks and their classes, so they are as private as the key."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def save_histogram(path: Path, runs: Mapping[str, Sequence[float]], threshold: float) -> None:
    """mAcc in percent, for each group of runs."""
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, values in runs.items():
        axes.hist(
            values, np.linspace(0, 100, 51).tolist(), alpha=0.7, label=f"{name} ({len(values)})"
        )
    axes.axvline(threshold, color="black", linestyle="--", label=f"2/N = {threshold:.3g}%")
    axes.set(xlabel="mAcc (%)", ylabel="Runs", xlim=(0, 100))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    figure.savefig(path, dpi=120)


def save_scatter(
    path: Path,
    points: Mapping[str, np.ndarray],
    labels: np.ndarray,
    is_benign: np.ndarray,
    classes: Sequence[str],
) -> None:
    """A panel of (N, 2) points for each model: benign inputs as dots, the others as crosses."""
    figure = Figure((5.5 * len(points) + 1.5, 5.5), layout="constrained")
    colours = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    for axes, (name, xy) in zip(
        figure.subplots(1, len(points), squeeze=False)[0], points.items(), strict=True
    ):
        for label in np.unique(labels):
            colour, ours = colours(label % colours.N), labels == label
            axes.scatter(
                *xy[ours & is_benign].T, 10, color=colour, alpha=0.5, label=_text(classes[label])
            )
            axes.scatter(*xy[ours & ~is_benign].T, 30, color=colour, marker="x")
        axes.set(
            title=_text(name), xticks=[], yticks=[], xlabel="dots: benign; crosses: watermark only"
        )
    handles, names = axes.get_legend_handles_labels()
    figure.legend(handles[:20], names[:20], loc="outside right center", markerscale=2)
    figure.savefig(path, dpi=110)


def save_grid(path: Path, rows: Mapping[str, Sequence[np.ndarray]], columns: Sequence[str]) -> None:
    """Titled rows and columns of uint8 images."""
    figure = Figure((1.25 * len(columns) + 1.4, 1.25 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), len(columns), squeeze=False)
    for line, (title, images) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(_text(title), rotation=0, ha="right", va="center")
        for axes, image in zip(line, images, strict=True):
            axes.imshow(image, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    for axes, title in zip(grid[0], columns, strict=True):
        axes.set_title(_text(title), fontsize=9)
    figure.savefig(path, dpi=110)


def _text(name: str) -> str:
    return name.replace("$", r"\$")  # Matplotlib reads formulas between dollar signs.
