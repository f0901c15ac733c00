"""The images to put to a suspect. They never depend on the assignment or the coins.

Stored keys and answers depend on the order: a change needs a new version of the twins.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ubias_mm.errors import UbiasError
from ubias_mm.watermark.index import digest_pixels
from ubias_mm.watermark.key import Key
from ubias_mm.watermark.probe import Probe

_LEAST_BESIDE_CONTROLS = 40


def plan_probes(key: Key, queries: int | None = None) -> list[Probe]:
    """The key's probes, or its best `queries`, shuffled by their names."""
    controls, marks = key.controls.probes(key), key.class_marks.probes(key)
    twins, leading = (key.twins.probes(key), key.twins.leading_queries) if key.twins else ([], 0)
    ranked = controls + twins[:leading] + marks + twins[leading:]
    least = min(len(controls) + _LEAST_BESIDE_CONTROLS, len(ranked))
    if queries is not None and queries < least:
        raise UbiasError(
            f"--queries {queries} is too few: {key.path} has {len(controls)} controls, which come "
            f"first. Give from {least} to {len(ranked)}."
        )
    return sorted(ranked[:queries], key=lambda probe: probe.name)


def probe_recogniser(key: Key) -> Callable[[np.ndarray], bool]:
    """Tells whether an image is one of the key's probes. They are made only if it could be."""

    @cache
    def shapes() -> set[tuple[int, ...]]:
        pairs = key.twins.pairs if key.twins else None
        views = {pairs.view(pair).shape[:2] for pair in range(len(pairs))} if pairs else set()
        return views | {key.controls.shape}

    @cache
    def digests() -> set[int]:
        return {digest_pixels(probe.image()) for probe in plan_probes(key)}

    return lambda image: image.shape[:2] in shapes() and digest_pixels(image) in digests()
