"""From a suspect's answers to how much it prefers one twin of each pair. No coin is read here.

Stored keys depend on these results: a change needs a new version of the twins.
"""

from functools import partial

import numpy as np
from scipy.special import expit

from ubias_mm.watermark.assignment import IGNORE
from ubias_mm.watermark.evidence import Reply

_SUREST = 1e-12
_TEMPERATURE, _DENSE_TEMPERATURE = 3, 2
_LARGEST = 2.5  # Times the typical preference. A few large ones would decide the test alone.
_LEAST_AREA, _AREA_POWER = 0.02, -0.25
_EVENING_OUT = 0.35
_UNLEARNED_SHARES = (0.2, 0.4)  # Of the pairs, worst fit first: a weight goes from 0 to 1 between.
_PRIOR_ANSWERS = 1  # A pair's own level is known only as well as this many more answers would say.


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


def preferences(margins: np.ndarray, clean_margins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(pairs,) how much better twin 1 does than twin 0, beyond what any model would make of them.

    Args:
        margins: (pairs, rounds, 2), with NaN for a probe that was not asked.
        clean_margins: (pairs, rounds, 2, observers).
        weights: (rounds,) how much each counts.
    """
    return _limited(_unexplained_gains(margins, clean_margins, weights))


def preferences_among_learned(
    margins: np.ndarray, clean_margins: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`preferences`, for a suspect that trained on only some of the pairs.

    It fits the others worst, and they hold only noise. So those count least, not most.
    """
    fits = np.nanmean(margins.max(axis=2), axis=1)
    ranks = np.searchsorted(np.sort(fits), fits, "right") / len(fits)
    gains = _unexplained_gains(margins - np.nanmedian(margins), clean_margins, weights)
    return _limited(gains * np.interp(ranks, _UNLEARNED_SHARES, (0, 1)))


def _unexplained_gains(
    margins: np.ndarray, clean_margins: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    gains = np.diff(expit(margins / _TEMPERATURE), axis=2)[..., 0]
    found = np.nansum(gains * weights, axis=1)
    # A suspect that is sure of both twins cannot show what the observers would predict.
    fits = expit(margins.mean(axis=2) / _TEMPERATURE)
    slopes = np.nan_to_num(fits * (1 - fits)) * weights
    expected = (np.diff(clean_margins, axis=2)[:, :, 0] * slopes[..., None]).sum(axis=1)
    # Fitted to every pair and to no coin, so it takes away only what the observers explain.
    return found - expected @ np.linalg.lstsq(expected, found)[0]


def unpaired_preferences(
    margins: np.ndarray, clean_margins: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """`preferences`, where a round seldom has both twins' answers. `labels` are the pairs' classes.

    Each answer is set against what its round, its class and the observers predict, and then against
    its pair's other answers.
    """
    pairs, rounds, twins = answered = np.nonzero(~np.isnan(margins))
    clues = [clean_margins[answered], clean_margins.mean(axis=2)[pairs, rounds]]
    clues += [kinds[:, None] == np.unique(kinds) for kinds in (rounds, labels[pairs])]
    fits, known = expit(margins[answered] / _TEMPERATURE), np.hstack(clues)
    surprises = fits - known @ np.linalg.lstsq(known, fits)[0]
    total = partial(np.bincount, pairs, minlength=len(margins))
    surprises -= (total(surprises) / (total() + _PRIOR_ANSWERS))[pairs]
    # Constant answers leave only rounding errors, which are no preference.
    return _limited(total(surprises * (2 * twins - 1)).round(9))


def dense_gains(first: Reply, second: Reply) -> tuple[float, float]:
    """How much better the second twin does, and how much it differs either way.

    It is a mean over the pixels of a mask, or over the classes if an image may have several.
    """
    truth = np.asarray(first.probe.subject())
    areas = np.bincount(truth.ravel())[truth]
    weights = np.maximum(areas, _LEAST_AREA * truth.size) ** _AREA_POWER * (truth != IGNORE)
    fits = [expit(np.asarray(r.margins, float) / _DENSE_TEMPERATURE) for r in (first, second)]
    gains = (fits[1] - fits[0]) * weights / max(weights.sum(), _SUREST)
    return gains.sum(), np.abs(gains).sum()


def dense_preferences(gains: np.ndarray) -> np.ndarray:
    """`preferences`, from (pairs, 2) `dense_gains` added up over the rounds."""
    return _limited(gains[:, 0] / (gains[:, 1] + _SUREST) ** _EVENING_OUT)


def _limited(found: np.ndarray) -> np.ndarray:
    typical = np.square(found).sum() / np.abs(found).sum() if found.any() else 1
    return np.tanh(found / (_LARGEST * typical))
