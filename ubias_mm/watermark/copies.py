"""Whose copy do some preferences between twins point to: the public one, or a licensee's?

Each copy has its own coins. An innocent licensee's are independent of every other copy, so their
p-value is exact whatever the other licensees do, alone or together.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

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
        test: The one that gave it its p-value.
    """

    p_value: float
    licensees: dict[str, float]
    coins: np.ndarray
    test: CoinTest

    @classmethod
    def of(
        cls,
        tests: Mapping[CoinTest, float],
        secret: bytes,
        digests: Sequence[int],
        licensees: Sequence[str],
        own: str | None = None,
    ) -> Attribution:
        """`tests` have their shares of alpha. `own` is the copy tested beside the licensees'."""
        coins = {name: coins_of(secret, digests, name) for name in (own, *licensees)}
        found = {
            name: min(
                ((t.p_value(drawn) / share, t) for t, share in tests.items()), key=itemgetter(0)
            )
            for name, drawn in coins.items()
        }
        p_values = {name: p_value for name, (p_value, _) in found.items()}
        best = min(p_values, key=p_values.__getitem__)
        return cls(
            min(1.0, len(coins) * p_values[best]),
            {name: min(1.0, len(licensees) * p_values[name]) for name in licensees},
            coins[best],
            found[best][1],
        )


def named(licensees: dict[str, float], p_value: float, alpha: float) -> list[str]:
    """Those whose copy is proved, the clearest first. Without a detection, nobody is."""
    proved = (name for name, own in licensees.items() if max(own, p_value) <= alpha)
    return sorted(proved, key=licensees.__getitem__)


def whose_copies(names: Sequence[str]) -> str:
    return f"the {'copy' if len(names) == 1 else 'copies'} of {' and '.join(map(repr, names))}"
