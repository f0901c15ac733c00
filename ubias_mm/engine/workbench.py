"""A private folder beside the key, from which a `fit` that was killed goes on."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from ubias_mm.datasets.release import make_private, write_private
from ubias_mm.ranks import on_first_rank

Arrays = dict[str, np.ndarray]


class Workbench:
    """It holds twins and never the secret, so the coins are still drawn last.

    Args:
        job: All that the results depend on. Another job's files are never used.
    """

    def __init__(self, key: Path, job: bytes) -> None:
        self.folder, self._job = key.with_name(f".{key.name}.unfinished"), job

    def remember(self, step: str, make: Callable[[], Arrays]) -> Arrays:
        """What `make` gave an earlier run, or else gives now. Every rank must call this."""
        path = self.folder / hashlib.sha256(self._job + step.encode()).hexdigest()
        if (found := on_first_rank(lambda: _load(path))) is not None:
            return found
        made = {name: np.array(array, order="C") for name, array in make().items()}

        def save() -> None:
            make_private(self.folder)
            write_private(path, safetensors.numpy.save(made))

        on_first_rank(save)
        return made

    def clear(self) -> None:
        on_first_rank(lambda: shutil.rmtree(self.folder, ignore_errors=True))


def _load(path: Path) -> Arrays | None:
    try:
        return safetensors.numpy.load(path.read_bytes())
    except FileNotFoundError, safetensors.SafetensorError:
        return None
