"""The pictures that an array dump may hold, however its axes are ordered."""

from collections.abc import Iterator, Set

import numpy as np

from ubias_mm.datasets.images import as_three_channels
from ubias_mm.datasets.reencode import SMALLEST_SIDE


def pictures_in(array: np.ndarray, shapes: Set[tuple[int, ...]]) -> Iterator[np.ndarray]:
    """Each as (H, W, 3) float32 from 0 to 255, and a colour one also with red and blue swapped.

    Args:
        shapes: The heights and widths that a flattened picture may have.
    """
    if array.dtype.kind not in "uif":
        return
    for stack in _stacks(array.squeeze(), shapes):
        for position in np.ndindex(stack.shape[:-3]):
            values = np.nan_to_num(stack[position][..., :3].astype(np.float32))
            if (span := np.ptp(values)) > 0:
                picture = as_three_channels((values - values.min()) * (255 / span))
                yield from (picture, picture[..., ::-1])[: 1 + (values.shape[2] == 3)]


def _stacks(array: np.ndarray, shapes: Set[tuple[int, ...]]) -> Iterator[np.ndarray]:
    """Views of the shape (..., H, W, channels)."""
    readings = [array]
    for height, width in shapes:
        for shape in ((height, width), (height, width, 3), (3, height, width)):
            if array.ndim in (1, 2) and array.shape[-1] == np.prod(shape):
                readings.append(array.reshape(-1, *shape))
    if array.ndim == 4 and array.shape[2] == 3:  # MATLAB puts the images last.
        readings.append(np.moveaxis(array, 3, 0))
    for values in readings:
        views = [values[..., None]] if values.ndim >= 2 else []
        if values.ndim >= 3:
            views += [v for v in (values, np.moveaxis(values, -3, -1)) if v.shape[-1] in (3, 4)]
        yield from (view for view in views if min(view.shape[-3:-1]) >= SMALLEST_SIDE)
