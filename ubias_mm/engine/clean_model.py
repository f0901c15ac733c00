"""The task head as a model that never saw the release: what it makes of carriers and probes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import nn

from ubias_mm.datasets.images import resize
from ubias_mm.models.batches import to_batch
from ubias_mm.watermark.embedding import Embedder
from ubias_mm.watermark.permutation_test import score_table
from ubias_mm.watermark.protocol import Protocol

_BATCH = 256
_VOTES = 10**6  # A probability is counted as its share of this many answers.


@dataclass(frozen=True)
class CleanModel:
    """A classifier's `head`, which reads squares of this `side`."""

    head: nn.Module
    side: int

    def doubts(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """(N,) entropies. Labels show a mark only on carriers that it can tip to another class."""
        return torch.special.entr(self._probabilities(images)).sum(1).numpy()

    def expected_scores(
        self, protocol: Protocol, embedder: Embedder, num_marks: int, class_groups: np.ndarray
    ) -> np.ndarray:
        """(marks, groups) what each mark scores by its looks, which no assignment has a part in."""
        carriers = range(len(protocol.carriers))
        probabilities = self._probabilities(
            protocol.marked_carrier(embedder, carrier, mark, (0, 0))
            for mark in range(num_marks)
            for carrier in carriers
        )
        by_class = probabilities.view(num_marks, len(carriers), -1).mean(1).numpy()
        shares = by_class @ (class_groups[:, None] == np.arange(class_groups.max() + 1))
        return score_table(_VOTES * shares, np.full(num_marks, _VOTES), protocol.opposite_weight)

    @torch.no_grad()
    def _probabilities(self, images: Iterable[np.ndarray]) -> torch.Tensor:
        """(N, classes) on the CPU."""
        device = next(self.head.eval().parameters()).device
        views, found = (resize(image, (self.side, self.side)) for image in images), []
        while batch := list(islice(views, _BATCH)):
            logits = self.head(to_batch(torch.from_numpy(np.stack(batch)).to(device)))
            found.append(logits.softmax(1).cpu())
        return torch.cat(found)
