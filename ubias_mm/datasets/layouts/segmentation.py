"""Checking every mask of a split, whatever its layout."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ubias_mm.datasets.images import open_image, read_bytes, upright_shape
from ubias_mm.datasets.layouts.mask_meaning import Areas, Stated, settle_colours, settle_labels
from ubias_mm.datasets.layouts.source import Sample, Source
from ubias_mm.datasets.masks import INVALID, colour_values, read_codes
from ubias_mm.datasets.parquet import Cell
from ubias_mm.errors import UbiasError, listing
from ubias_mm.ranks import check_all
from ubias_mm.watermark.assignment import IGNORE
from ubias_mm.watermark.key import Key

_REMEDY = "Correct these masks, or take their images out of the split."


class _Mask(NamedTuple):
    """A file's values or colours, with the `Areas` of each."""

    path: str
    is_rgb: bool
    codes: list[int]
    total: list[int]
    inner: list[int]


def segmentation_source(
    samples: list[Sample], split: str, root: Path, stated: Stated, key: Key | None
) -> Source:
    """Check every mask, and settle the classes and the label table from the values found."""
    masks = check_all(_inspect, samples, "Reading masks", _REMEDY)
    colours = _areas([mask for mask in masks if mask.is_rgb])
    stated = settle_colours(colours, stated, root, key)
    palette = stated.palette

    def as_values(mask: _Mask) -> _Mask:
        if not mask.is_rgb:
            return mask
        return mask._replace(codes=colour_values(mask.codes, palette, mask.path))

    if colours.total:
        masks = check_all(as_values, masks, "Reading the masks' colours", _REMEDY)
    classes, table, reading = settle_labels(_areas(masks), stated, root, key)
    if wrong := [
        f"{mask.path}: the label {value} is out of range"
        for mask in masks
        for value in mask.codes
        if table[value] == INVALID
    ]:
        raise UbiasError(
            f"The dataset has {len(classes)} classes, and {IGNORE} for ignored pixels, but:"
            f"{listing(wrong)}{_REMEDY} Or list all classes in {root / 'classes.txt'}."
        )
    reading = reading or ("colours" if colours.total and palette else "")
    return Source(
        "seg", classes, samples, split, root, label_table=table, palette=palette, reading=reading
    )


def _inspect(sample: Sample) -> _Mask:
    if sample.mask is None or not (os.path.isfile(sample.mask) or Cell.at(sample.mask)):
        raise UbiasError(f"{sample.mask}: the mask of {sample.path} is missing")
    mask, is_rgb = read_codes(sample.mask)
    height, width = upright_shape(open_image(read_bytes(sample.path), sample.path, decode=False))
    if mask.shape != (height, width):
        raise UbiasError(
            f"{sample.mask}: the mask is {mask.shape[1]}x{mask.shape[0]}, but {sample.path} is "
            f"{width}x{height}"
        )
    codes = np.arange(IGNORE + 1)
    if is_rgb:
        codes, positions = np.unique(mask, return_inverse=True)
        mask = positions.reshape(mask.shape)
        if len(codes) > IGNORE + 1:
            raise UbiasError(
                f"{sample.mask}: it has {len(codes):,} colours, so it is no mask; if its folder "
                "is a class, give `--task cls`"
            )
    centre = mask[1:-1, 1:-1]
    same = (centre == mask[:-2, 1:-1]) & (centre == mask[2:, 1:-1])
    same &= (centre == mask[1:-1, :-2]) & (centre == mask[1:-1, 2:])
    total, inner = (np.bincount(v, minlength=len(codes)) for v in (mask.ravel(), centre[same]))
    return _Mask(sample.mask, is_rgb, *(v[total > 0].tolist() for v in (codes, total, inner)))


def _areas(masks: list[_Mask]) -> Areas:
    areas = Areas(Counter(), Counter())
    for mask in masks:
        for code, total, inner in zip(mask.codes, mask.total, mask.inner, strict=True):
            areas.total[code] += total
            areas.inner[code] += inner
    return areas
