"""Reading segmentation masks, and the tables from their values to classes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ubias_mm.datasets.images import open_image, read_bytes
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.assignment import IGNORE

INVALID = 254
"""In a label table, a value that no mask may hold."""

Palette = Sequence[Sequence[int]]
IGNORE_COLOUR = (224, 224, 192)  # VOC's outlines.


def read_mask(path: str | Path, palette: Palette | None = None) -> np.ndarray:
    """(H, W) uint8: the values of a palette or grey mask, or the palette indices of an RGB one."""
    codes, is_rgb = read_codes(path)
    if not is_rgb:
        return codes
    present, positions = np.unique(codes, return_inverse=True)
    values = colour_values(present.tolist(), palette, path)
    return np.array(values, np.uint8)[positions].reshape(codes.shape)


def read_codes(path: str | Path) -> tuple[np.ndarray, bool]:
    """(H, W) uint8 values, or for an RGB mask int32 colours as 0xRRGGBB, and whether it is RGB."""
    image = open_image(read_bytes(path), path)
    if image.format == "JPEG":
        raise UbiasError(f"{path}: JPEG alters a mask's values; save masks as PNG")
    values = np.asarray(image)
    if image.mode in ("LA", "PA"):
        values = values[..., 0]
    elif values.ndim == 3:
        return values[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32), True
    if values.dtype.kind == "f" or values.max() > IGNORE or values.min() < 0:
        raise UbiasError(f"{path}: its values are not whole labels from 0 to {IGNORE}")
    return (values > 0 if values.dtype == bool else values).astype(np.uint8), False


def colour_of(code: int) -> tuple[int, ...]:
    return code >> 16, code >> 8 & 255, code & 255


def is_grey(code: int) -> bool:
    return code == (code & 255) * 0x010101


def palette_values(palette: Palette | None) -> dict[tuple[int, ...], int]:
    known: dict[tuple[int, ...], int] = {IGNORE_COLOUR: IGNORE} if palette else {}
    return known | {tuple(colour): index for index, colour in enumerate(palette or ())}


def colour_values(codes: Sequence[int], palette: Palette | None, path: str | Path) -> list[int]:
    """The value of each of one mask's colours: its index in the palette, or its grey level."""
    known = palette_values(palette)
    if all(colour_of(code) in known for code in codes):
        return [known[colour_of(code)] for code in codes]
    if all(map(is_grey, codes)):
        return [code & 255 for code in codes]
    unknown = max((code for code in codes if colour_of(code) not in known), key=_is_coloured)
    raise UbiasError(
        f"{path}: an RGB mask with the colour {colour_of(unknown)}, which no known palette has; "
        "save masks as palette or greyscale PNGs of class indices"
    )


def _is_coloured(code: int) -> bool:
    return not is_grey(code)


def values_present(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(mask.ravel()))


def loader_table(reduce_zero_label: bool, label_map: Mapping[int, int] | None) -> np.ndarray:
    """(256,) what mmseg's LoadAnnotations turns each value of a mask file into."""
    reduced = np.arange(IGNORE + 1)
    if reduce_zero_label:
        reduced = np.where((reduced == 0) | (reduced == IGNORE), IGNORE, reduced - 1)
    return np.array([(label_map or {}).get(value, value) for value in reduced.tolist()], np.uint8)


def label_table(num_classes: int, loader: np.ndarray | None = None) -> np.ndarray:
    """(256,) each value's class, or IGNORE, or INVALID."""
    table = loader_table(False, None) if loader is None else loader
    return np.where((table < num_classes) | (table == IGNORE), table, INVALID).astype(np.uint8)
