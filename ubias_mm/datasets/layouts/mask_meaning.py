"""Working out what a split's mask values mean: which are classes, and which are ignored."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ubias_mm.datasets import masks
from ubias_mm.datasets.masks import INVALID, Palette, label_table
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.assignment import IGNORE
from ubias_mm.watermark.key import Key

_BINARY = ["background", "foreground"]
_VOC_CLASSES = 21
_COLOUR_NAME = re.compile(r"#[0-9a-f]{6}")


@dataclass(frozen=True)
class Stated:
    """What a dataset says about its own masks.

    Attributes:
        loader: (256,) what its config turns each value into.
        palette: The colour of each value, as its kind of dataset defines them.
        class_colours: The colour of each class, as its config gives them.
        usual: The class names to assume if it has none, unless the masks are binary.
    """

    classes: list[str] | None = None
    loader: np.ndarray | None = None
    palette: Palette | None = None
    class_colours: Palette | None = None
    usual: list[str] | None = None


class Areas(NamedTuple):
    """Each value's pixels in a split, and those of them whose neighbours have the same value."""

    total: Counter[int]
    inner: Counter[int]

    def are_edges(self, values: Collection[int]) -> bool:
        """Whether these values make gradients and outlines, and hardly any regions."""
        return 4 * sum(self.inner[v] for v in values) < sum(self.total[v] for v in values)


class Meaning(NamedTuple):
    classes: list[str]
    table: np.ndarray
    reading: str = ""


def settle_colours(colours: Areas, stated: Stated, root: Path, key: Key | None) -> Stated:
    """`stated`, with the palette of the RGB masks, which have these colours."""
    if not (codes := sorted(colours.total)):
        return stated
    if key and not stated.classes and any(map(_COLOUR_NAME.fullmatch, key.classes)):
        named = [int(name[1:], 16) if name.startswith("#") else 0 for name in key.classes]
        return _named_by_colour(named + [code for code in codes if code not in named])
    if stated.class_colours and _covers(_by_value(stated), codes):
        return _in_class_colours(stated, codes)
    if stated.palette or all(map(masks.is_grey, codes)):
        return stated
    if stated.class_colours:
        return replace(stated, palette=_by_value(stated))  # So that the stray colour is named.
    voc = _voc_palette(max(_VOC_CLASSES, len(stated.classes or codes)))
    if _covers(voc, codes):
        return replace(stated, palette=voc)
    blends = [code for code in codes if not colours.inner[code]]
    if len(codes) > INVALID or len(blends) * 2 > len(codes):
        raise UbiasError(
            f"{root}: its RGB masks have {len(codes):,} colours, so they are pictures or have "
            "blended edges. Save them as palette or greyscale PNGs of class indices. If the "
            "folders are classes, give `--task cls`."
        )
    if stated.classes and not (len(stated.classes) == len(codes) == 2 and codes[0] == 0):
        raise UbiasError(
            f"{root}: nothing says which colour of its RGB masks is which of its classes. Give an "
            "mmseg config with metainfo=dict(classes=..., palette=...) as DATA."
        )
    by_colour = _named_by_colour(codes)
    return replace(by_colour, classes=stated.classes or by_colour.classes)


def _in_class_colours(stated: Stated, codes: list[int]) -> Stated:
    """Masks that can be read without the config's colours keep their values.

    Only the table from values to classes then differs, and a key has its own.
    """
    own = _by_value(stated)
    readable = _covers(stated.palette, codes) if stated.palette else all(map(masks.is_grey, codes))
    if stated.loader is None or not readable:
        return replace(stated, palette=own)
    loader = stated.loader.copy()
    values, meant = (masks.colour_values(codes, palette, "") for palette in (stated.palette, own))
    loader[values] = stated.loader[meant]
    return replace(stated, loader=loader)


def _covers(palette: Palette, codes: list[int]) -> bool:
    known = masks.palette_values(palette)
    return all(masks.colour_of(code) in known for code in codes)


def _named_by_colour(codes: list[int]) -> Stated:
    """The names are all that a key needs to read the masks again."""
    names = [f"#{code:06x}" if code else _BINARY[0] for code in codes]
    return Stated(names, palette=[masks.colour_of(code) for code in codes])


def _by_value(stated: Stated) -> Palette:
    """The config's colours, each at the value that its loader turns into that class."""
    colours = stated.class_colours or ()
    if stated.loader is None or not colours:
        return colours
    palette = [colours[label] if label < len(colours) else () for label in stated.loader.tolist()]
    if stated.loader[0] == IGNORE and (0, 0, 0) not in map(tuple, colours):
        palette[0] = (0, 0, 0)
    return palette


def _voc_palette(count: int) -> Palette:
    """VOC's rule, which labelme and others follow past its 21 classes."""
    return [
        [sum((index >> 3 * bit + c & 1) << 7 - bit for bit in range(3)) for c in range(3)]
        for index in range(min(count, INVALID))
    ]


def settle_labels(values: Areas, stated: Stated, root: Path, key: Key | None) -> Meaning:
    """A key's own reading stands, even where a new fit would choose another."""
    found = sorted(values.total)
    plain_key = key and np.array_equal(key.label_table, label_table(len(key.classes)))
    if key and not plain_key and not stated.classes and INVALID not in key.label_table[found]:
        return Meaning(key.classes, key.label_table, "read as the key reads them")
    renumbered = stated.loader is not None and (stated.loader != np.arange(IGNORE + 1)).any()
    listed = len(stated.classes or ()) > max(set(found) - {IGNORE}, default=0)
    if not (plain_key or renumbered or listed) and (grey := _grey_levels(values, stated, root)):
        return grey
    classes = stated.classes
    if classes is None:
        count = max(set(found) - {IGNORE}, default=0) + 1
        classes = stated.usual or [str(label) for label in range(count)]
        classes = classes if count > 2 else list(_BINARY)
    if len(classes) > INVALID:
        raise UbiasError(f"{root}: masks can have at most {INVALID} classes. Merge some of them.")
    table = label_table(len(classes), stated.loader)
    if len(classes) == 2 and found == [0, IGNORE] and table[0] == 0:
        table[IGNORE] = 1
        return Meaning(classes, table, "0 and 255 as two classes")
    return Meaning(classes, table)


def _grey_levels(values: Areas, stated: Stated, root: Path) -> Meaning | None:
    """Masks drawn to be looked at, where white is a class and not the ignored value."""
    found = sorted(values.total)
    between = [value for value in found if 0 < value < IGNORE]
    if not between or between[-1] < 64:
        return None
    if values.are_edges(between):
        ends = sum(values.total[value] for value in found if not 16 <= value < 240)
        if found[-1] >= 240 and ends * 2 > values.total.total():
            if len(stated.classes or _BINARY) != 2:
                return None
            table = (np.arange(IGNORE + 1) >= 128).astype(np.uint8)
            return Meaning(stated.classes or list(_BINARY), table, "soft-edged, cut at 128")
        if len(found) > 32 and not stated.classes:
            raise UbiasError(
                f"{root}: its masks have {len(found)} values in gradients, as depth maps and "
                "pictures do. Save masks of class indices or, if these are, list the classes in "
                f"{root / 'classes.txt'}."
            )
    if len(found) <= 16 and np.abs(found - np.linspace(0, IGNORE, len(found))).max() < 2:
        classes = stated.classes or [_BINARY[0], *map(str, found[1:])]
        if len(classes) == len(found):
            table = np.full(IGNORE + 1, INVALID, np.uint8)
            table[found] = range(len(found))
            return Meaning(classes, table, "evenly spaced greys, a class each")
    return None
