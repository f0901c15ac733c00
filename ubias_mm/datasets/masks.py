"""Reading segmentation masks, and working out what their values mean."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ubias_mm.datasets.images import open_image, read_bytes
from ubias_mm.errors import UbiasError
from ubias_mm.watermark.key import IGNORE

INVALID = 254
"""In a label table, a value that no mask may hold."""

Palette = Sequence[Sequence[int]]
_IGNORE_COLOUR = (224, 224, 192)  # VOC's outlines.


def read_mask(path: str | Path, palette: Palette | None = None) -> np.ndarray:
    """(H, W) uint8: the values of a palette or grey mask, or the palette indices of an RGB one."""
    image = open_image(read_bytes(path), path)
    if image.format == "JPEG":
        raise UbiasError(f"{path}: JPEG alters a mask's values; save masks as PNG")
    values = np.asarray(image)
    if image.mode in ("LA", "PA"):
        values = values[..., 0]
    elif values.ndim == 3:
        values = _colours_to_values(values[..., :3], palette, path)
    if values.dtype.kind == "f" or values.max() > IGNORE or values.min() < 0:
        raise UbiasError(f"{path}: its values are not whole labels from 0 to {IGNORE}")
    return (values > 0 if values.dtype == bool else values).astype(np.uint8)


def _colours_to_values(
    colours: np.ndarray, palette: Palette | None, path: str | Path
) -> np.ndarray:
    known = {_IGNORE_COLOUR: IGNORE} if palette else {}
    known |= {tuple(colour): index for index, colour in enumerate(palette or ())}  # type: ignore[misc]
    packed = colours.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    present, positions = np.unique(packed, return_inverse=True)
    found = [(code >> 16, code >> 8 & 255, code & 255) for code in present.tolist()]
    if all(colour in known for colour in found):
        return np.array([known[colour] for colour in found])[positions].reshape(packed.shape)
    if all(red == green == blue for red, green, blue in found):
        return colours[..., 0]
    unknown = next(colour for colour in found if colour not in known and len(set(colour)) > 1)
    raise UbiasError(
        f"{path}: an RGB mask with the colour {unknown}, which no known palette has; save masks "
        "as palette or greyscale PNGs of class indices"
    )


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
