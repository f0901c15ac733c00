"""Whose copy do some preferences between twins point to: the public one, or a licensee's?

Each copy has its own coins. An innocent licensee's are independent of every other copy, so their
p-value is exact whatever the other licensees do, alone or together.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ubias_mm.watermark import draws
from ubias_mm.watermark.coin_test import CoinTest


def coins_of(secret: bytes, digests: Sequence[int], licensee: str | None) -> np.ndarray:
    """Which twin of each image a copy has. docs/key-format.md gives this rule, for checking."""
    whose = "" if licensee is None else f" for {unicodedata.normalize('NFC', licensee)}"
    return np.array([draws.bit(secret, f"coin {digest}{whose}") for digest in digests], int)


@dataclass(frozen=True, eq=False)
class Attribution:
    """The test of every copy.

    Attributes:
        p_value: That of the best copy, multiplied by the number of copies.
        licensees: Each one's p-value, multiplied by the number of licensees.
        coins: The best copy's.
    """

    p_value: float
    licensees: dict[str, float]
    coins: np.ndarray

    @classmethod
    def of(
        cls,
        test: CoinTest,
        secret: bytes,
        digests: Sequence[int],
        licensees: Sequence[str],
        own: str | None = None,
    ) -> Attribution:
        """`own` is the copy that is tested beside the licensees'."""
        coins = {name: coins_of(secret, digests, name) for name in (own, *licensees)}
        p_values = {name: test.p_value(drawn) for name, drawn in coins.items()}
        best = min(p_values, key=p_values.__getitem__)
        return cls(
            min(1.0, len(coins) * p_values[best]),
            {name: min(1.0, len(licensees) * p_values[name]) for name in licensees},
            coins[best],
        )


def named(licensees: dict[str, float], p_value: float, alpha: float) -> list[str]:
    """Those whose copy is proved, the clearest first. Without a detection, nobody is."""
    proved = (name for name, own in licensees.items() if max(own, p_value) <= alpha)
    return sorted(proved, key=licensees.__getitem__)


def whose_copies(names: Sequence[str]) -> str:
    return f"the {'copy' if len(names) == 1 else 'copies'} of {' and '.join(map(repr, names))}"
