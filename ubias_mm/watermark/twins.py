"""Evidence from twins: two versions of an image, of which a secret coin publishes one.

Publishing one of two versions at random is the idea of Huang, Gong and Reiter (CCS 2024).
"""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ubias_mm.watermark import draws
from ubias_mm.watermark.coin_test import CoinTest, least_p_value
from ubias_mm.watermark.copies import Attribution, coins_of
from ubias_mm.watermark.embedding import add_residual
from ubias_mm.watermark.evidence import EvidenceKind, Finding, Reply
from ubias_mm.watermark.probe import Probe, Role, probe_name
from ubias_mm.watermark.twin_pairs import Pairs
from ubias_mm.watermark.twin_preferences import (
    dense_gains,
    dense_preferences,
    preferences,
    preferences_among_learned,
    true_margin,
    unpaired_preferences,
)

if TYPE_CHECKING:
    from ubias_mm.watermark.key import Key

TWINS_VERSION = 3
_MOST_REFUSED = 0.75  # Of the rounds.
_TOWARDS_THE_HARD = 2.5  # In log-odds. A suspect learns by heart what it tends to get wrong.
_SHARE_FOR_A_PART = 0.25  # Of alpha, for the test that suits a suspect that saw only some pairs.


@dataclass(frozen=True, eq=False)
class TwinProbe(Probe):
    """`twin` is 0 or 1, whichever was published, and `turn` is its round."""

    twin: int
    turn: int

    def image(self) -> np.ndarray:
        twins = self._twins
        amplification = twins.amplifications[self.turn]
        return twins.pairs.probe(self.picture, self.twin, twins.side, self.turn, amplification)

    def subject(self) -> int | np.ndarray:
        """With several labels to an image, (classes,) 1 for each that it has and 0 for the rest."""
        pairs = self._twins.pairs
        if self.key.multilabel:
            return np.isin(range(len(self.key.classes)), pairs.label_set(self.picture)).astype(int)
        return pairs.truth(self.picture, self.turn)

    @property
    def _twins(self) -> Twins:
        assert self.key.twins
        return self.key.twins


@dataclass(frozen=True, eq=False)
class TwinsFinding(Finding):
    """How many pairs were asked, and in how many the suspect did better on each twin.

    The score and the wins are those of the copy that fits best. See `Attribution` for `licensees`.
    """

    pairs: int
    published_wins: int
    withheld_wins: int
    licensees: dict[str, float]

    @property
    def agreement(self) -> float:
        """The share of the suspect's preference that goes to the published twins."""
        return self.score / most if (most := len(self.null) - 1) else 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Twins(EvidenceKind):
    """The pairs, and how they are asked.

    Attributes:
        side: That of the stored residuals.
        amplifications: The residual's strength in each round of probes.
        plan: (N, 2) a pair and a round, best first. Each is two probes, one for each twin.
        leading_queries: How many of its probes come before the class marks'.
        version: Fixes the probes, the preferences and the null distribution.
    """

    name = "twins"
    keeps_jpeg_planes = True

    pairs: Pairs
    side: int
    amplifications: list[float]
    plan: np.ndarray
    leading_queries: int
    version: int = TWINS_VERSION

    @property
    def possibilities(self) -> int:
        return 2 ** len(self.pairs)

    def changed(self, key: Key) -> np.ndarray:
        return np.isin(key.index.pixel_digests, self.pairs.digests)

    def coins(self, key: Key) -> np.ndarray:
        """(pairs,) which twin of each is published."""
        return coins_of(key.secret, self.pairs.digests.tolist(), key.licensee)

    def publish(
        self, key: Key, image: np.ndarray, row: int, labels: int | np.ndarray, bgr: bool = False
    ) -> np.ndarray:
        digest = key.index.pixel_digests.item(row)
        pair, twin = self._pair_of[digest], coins_of(key.secret, [digest], key.licensee).item()
        residual = self.pairs.residual(pair, twin, self.side, bgr)
        return add_residual(image, residual, self.pairs.strengths.item(pair, twin))

    @cached_property
    def _pair_of(self) -> dict[int, int]:
        return {digest: pair for pair, digest in enumerate(self.pairs.digests.tolist())}

    def probes(self, key: Key) -> list[Probe]:
        words = draws.words(key.secret, "twin probe names", self.plan.size).tolist()
        places = [(pair, twin, turn) for pair, turn in self.plan.tolist() for twin in (0, 1)]
        names = list(map(probe_name, words))
        if self.version >= 2:
            names = _with_unlike_probes_first(places, names)
        return [TwinProbe(key, n, Role.TWIN, *at) for n, at in zip(names, places, strict=True)]

    def coin_tests(self, replies: Sequence[Reply]) -> tuple[dict[CoinTest, float], np.ndarray]:
        """Each with its share of alpha, and (pairs,) bool, those whose twins were both asked."""
        found: dict[tuple[int, int], dict[int, Reply]] = {}
        for reply in replies:
            if isinstance(probe := reply.probe, TwinProbe):
                found.setdefault((probe.picture, probe.turn), {})[probe.twin] = reply
        rounds = {place: both for place, both in sorted(found.items()) if len(both) == 2}
        asked = np.isin(np.arange(len(self.pairs)), [pair for pair, _ in rounds])
        if len(self.pairs.masks) or len(self.pairs.label_sets):
            gains = np.zeros((len(self.pairs), 2))
            for (pair, _), both in rounds.items():
                gains[pair] += dense_gains(both[0], both[1])
            return {CoinTest(dense_preferences(gains[asked])): 1}, asked
        margins = np.full(self.pairs.clean_margins.shape[:3], np.nan)
        refused = np.zeros(margins.shape, bool)
        for place, both in rounds.items():
            margins[place] = true_margin(both[0]), true_margin(both[1])
            refused[place] = both[0].abstained, both[1].abstained
        has_scores = any(both[0].probabilities is not None for both in rounds.values())
        return self._tests_of_one_class(margins[asked], refused[asked], asked, has_scores), asked

    def _tests_of_one_class(
        self, margins: np.ndarray, refused: np.ndarray, asked: np.ndarray, has_scores: bool
    ) -> dict[CoinTest, float]:
        clean, weights = self.pairs.clean_margins[asked], 1 / np.array(self.amplifications)
        if self.version < 2:
            return {CoinTest(preferences(margins, clean, np.ones(len(weights)))): 1}
        shifted = margins + _TOWARDS_THE_HARD
        if refused.any(axis=2).sum() > _MOST_REFUSED * np.isfinite(margins[..., 0]).sum():
            # The suspect refuses what is like an earlier query, so an abstention shows no doubt.
            answered = np.where(refused, np.nan, shifted)
            return {CoinTest(unpaired_preferences(answered, clean, self.pairs.labels[asked])): 1}
        whole = CoinTest(preferences(shifted, clean, weights))
        if self.version < 3 or not has_scores:
            return {whole: 1}
        part = CoinTest(preferences_among_learned(margins, clean, weights))
        return {whole: 1 - _SHARE_FOR_A_PART, part: _SHARE_FOR_A_PART}

    def test(
        self, key: Key, replies: Sequence[Reply], known: Set[int], licensees: Sequence[str] = ()
    ) -> TwinsFinding | None:
        if (queries := sum(reply.probe.role is Role.TWIN for reply in replies)) < 2:
            return None
        tests, asked = self.coin_tests(replies)
        digests = self.pairs.digests[asked].tolist()
        copies = Attribution.of(tests, key.secret, digests, licensees, key.licensee)
        coins, test = copies.coins, copies.test
        towards_published = test.steps * (2 * coins - 1)
        usable = np.isin(self.pairs.labels[asked], list(known)).sum()
        return TwinsFinding(
            p_value=copies.p_value,
            min_p_value=least_p_value(int(usable), (1 + len(licensees)) / max(tests.values())),
            queries=queries,
            score=test.score(coins),
            null=test.probabilities,
            pairs=len(coins),
            published_wins=int((towards_published > 0).sum()),
            withheld_wins=int((towards_published < 0).sum()),
            licensees=copies.licensees,
        )


def _with_unlike_probes_first(places: list[tuple[int, int, int]], names: list[str]) -> list[str]:
    """Probes are asked by name. A pair starts with twin 0, and then twin 1 mirrored.

    A suspect that refuses near-duplicates of earlier queries then still answers for both twins.
    """
    own: dict[int, list[int]] = defaultdict(list)
    for number, (pair, _, _) in enumerate(places):
        own[pair].append(number)
    dealt = list(names)
    for numbers in own.values():
        order = sorted(numbers, key=lambda number: places[number][1:] not in ((0, 0), (1, 1)))
        for number, name in zip(order, sorted(names[n] for n in numbers), strict=True):
            dealt[number] = name
    return dealt
