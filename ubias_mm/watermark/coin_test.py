"""How likely a model that never saw the release is to favour the published twins this much.

The answers are fixed and the coins are what varies, so nothing is assumed about the model.
Stored keys depend on these results: a change needs a new version of the twins.
"""

import numpy as np

_LEVELS = 24  # The steps in a typical preference. Whole numbers make the distribution countable.
_MOST_LEVELS = 255
LEAST_P_VALUE = 1e-300  # Smaller ones would underflow.


class CoinTest:
    """The distribution over all coins of the sum of the preferences that agree with them.

    It never sees the real coins, so one serves any number of draws.

    Args:
        preferences: (pairs,) how much better the suspect does on twin 1 than on twin 0.

    Attributes:
        probabilities: The chance of each score, from 0 up.
    """

    def __init__(self, preferences: np.ndarray) -> None:
        typical = np.sqrt(np.square(preferences).mean()) if preferences.any() else 1.0
        self.steps = np.rint(_LEVELS * preferences / typical).astype(int)
        self.steps = self.steps.clip(-_MOST_LEVELS, _MOST_LEVELS)
        sizes = np.sort(np.abs(self.steps[self.steps != 0]))
        mass, reach = np.zeros(sizes.sum() + 1), 1
        mass[0] = 1
        for size in sizes.tolist():
            mass[:reach] /= 2
            mass[size : size + reach] += mass[:reach]  # NumPy reads an overlap before it writes.
            reach += size
        self.probabilities, self._tails = mass, mass[::-1].cumsum()[::-1]

    def score(self, coins: np.ndarray) -> int:
        return int(np.abs(self.steps[(self.steps > 0) == coins.astype(bool)]).sum())

    def p_value(self, coins: np.ndarray) -> float:
        """The chance of a score at least as high as these coins', ties included."""
        score = self.score(coins)
        return float(np.clip(self._tails[score], LEAST_P_VALUE, 1)) if score else 1.0


def least_p_value(pairs: int, tests: float = 1) -> float:
    """If every pair agrees with one of this many draws of the coins."""
    return min(1.0, tests * max(0.5**pairs, LEAST_P_VALUE))
