"""What the analysis scripts share: their flags, their inputs and their models."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import pseudo_collate

from ubias_mm import Key, UbiasError
from ubias_mm.datasets.images import cover
from ubias_mm.datasets.layouts import read_source
from ubias_mm.datasets.release import require_replaceable
from ubias_mm.evaluation.suspects.mm_model import MMSuspect
from ubias_mm.watermark import draws
from ubias_mm.watermark.assignment import NONE
from ubias_mm.watermark.embedding import Marks, add_residual


def parser_for(
    description: str | None, images: bool = True, models: bool = False
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="the PNG to write; keep it as private as the key")
    parser.add_argument("--key", required=True)
    if images:
        parser.add_argument("--data", required=True, help="a dataset with the key's classes")
        parser.add_argument("--split", default="test")
    if models:
        parser.add_argument("--config", required=True, help="the classifiers' mmpretrain config")
        parser.add_argument("--clean", required=True, metavar="CHECKPOINT")
        parser.add_argument("--cheating", required=True, metavar="CHECKPOINT")
    return parser


def run(parser: argparse.ArgumentParser, draw: Callable[[argparse.Namespace, Key], None]) -> None:
    args = parser.parse_args()
    try:
        require_replaceable(args.out, ".png")
        draw(args, Key.load(args.key))
    except UbiasError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


@dataclass(frozen=True)
class Example:
    """An image at the size of the key's mean image, with its own class's mark."""

    label: int
    image: np.ndarray
    marks: Marks
    variation: list[float]
    marked: np.ndarray
    watermark_only: np.ndarray


def examples(args: argparse.Namespace, key: Key, each: int) -> Iterator[Example]:
    """The first `each` images of every marked class, or for masks the first of the split."""
    source, mean_image = read_source(args.data, args.split), key.class_marks.protocol.mean_image
    if source.task != key.task or len(source.classes) != len(key.classes):
        raise UbiasError(
            f"{args.data}: its classes are not those of {key.path}. Use the key's data."
        )
    taken, shape = np.zeros(len(key.classes), int), mean_image.shape[:2]
    for number, sample in enumerate(source.samples):
        labels = source.labels(sample)
        if isinstance(labels, np.ndarray):
            labels = cover(labels, shape, is_mask=True)
        areas = np.bincount(np.ravel(labels), minlength=len(taken))[: len(taken)]
        areas[key.class_marks.assignment.class_groups == NONE] = 0
        if not areas.any() or taken[label := int(areas.argmax())] >= each:
            continue
        taken[label] += 1
        choice, *variation = draws.uniform(key.secret, f"example {number}", 3)
        image, marks = cover(sample.read().pixels, shape), key.class_marks.marks_for(labels, choice)
        residual = key.class_marks.embedder.residual(image, marks, variation)
        marked = key.budget.mark(image, residual)[1]
        yield Example(label, image, marks, variation, marked, add_residual(mean_image, residual, 1))


def classifiers(args: argparse.Namespace, key: Key) -> dict[str, MMSuspect]:
    if key.task != "cls":
        raise UbiasError(f"{key.path}: this picture is for classification. Use such a key.")
    checkpoints = {"Clean model": args.clean, "Cheating model": args.cheating}
    return {name: MMSuspect.load(args.config, c) for name, c in checkpoints.items()}


def network_input(suspect: MMSuspect, key: Key, images: Sequence[np.ndarray]) -> torch.Tensor:
    batch: Any = pseudo_collate([suspect.pipeline.prepare(image, "", key, {}) for image in images])
    return suspect.model.data_preprocessor(batch, False)["inputs"]
