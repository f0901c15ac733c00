"""From a suspect's answers to how much it prefers one twin of each pair. No coin is read here.

Stored keys depend on these results: a change needs a new version of the twins.
"""

import numpy as np
from scipy.special import expit

from ubias_mm.watermark.evidence import Reply

_SUREST = 1e-12


def true_margin(reply: Reply) -> float:
    """The log-odds of the probe's true class. A label is as sure as an answer can be."""
    truth = int(reply.probe.subject())
    if reply.probabilities is None:
        own = float(reply.counts[truth, truth])
        rest = 1 - own
    else:
        own = reply.probabilities[truth]
        rest = reply.probabilities[:truth].sum() + reply.probabilities[truth + 1 :].sum()
    return float(np.log(max(own, _SUREST)) - np.log(max(rest, _SUREST)))


def preferences(margins: np.ndarray, clean_margins: np.ndarray) -> np.ndarray:
    """(pairs,) how much better twin 1 does than twin 0."""
    fits = expit(margins)
    return np.nansum(fits[..., 1] - fits[..., 0], axis=1)
