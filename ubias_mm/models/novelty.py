"""How far apart two twins are, in a network's features, in the ways that count.

A suspect learns twins apart where they differ unlike the dataset's images do, and unlike other
pairs do. In a common direction, what it learns from other images drowns what it learns from one.
"""

import math

import torch
from torch import nn
from torch.nn import functional

_PRIOR_PAIRS = 16
_DRIFT_MEMORY = 100  # In pairs. With an endless one, a drift that cannot be undone would take over.


class Novelty(nn.Module):
    """A distance for one stage's features.

    Args:
        ridge: Variances under this share of the mean one do not count as rarer. They do not carry
            over to other networks.
        spread: How strongly the directions of earlier pairs are avoided.
    """

    whitening: torch.Tensor
    _used: torch.Tensor
    _metric: torch.Tensor
    _drift: torch.Tensor

    def __init__(self, width: int, ridge: float, spread: float) -> None:
        super().__init__()
        self.ridge, self.spread, self._pairs = ridge, spread, _PRIOR_PAIRS
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("_metric", torch.eye(width), persistent=False)
        self.register_buffer("_used", torch.zeros(width, width), persistent=False)
        self.register_buffer("_drift", torch.zeros(width), persistent=False)

    def learn_dataset(self, features: torch.Tensor) -> None:
        """From (images, cells, width)."""
        variances, directions = torch.linalg.eigh(features.flatten(0, 1).T.cov(correction=0))
        floor = self.ridge * variances.mean() + 1e-12
        self.whitening.copy_(directions * (variances.clamp(min=0) + floor).rsqrt())

    def avoid(self, gaps: torch.Tensor) -> None:
        """From (pairs, cells, width), the differences within finished pairs."""
        directions = functional.normalize((gaps @ self.whitening).flatten(1)).view(
            -1, gaps.shape[2]
        )
        self._used += directions.T @ directions
        self._pairs += len(gaps)
        crowding = self.spread * len(self._used) / self._pairs * self._used
        self._metric = torch.linalg.cholesky(
            (crowding + torch.eye(len(crowding)).to(gaps)).inverse()
        )

    def note_shifts(self, shifts: torch.Tensor) -> None:
        """From (pairs, cells, width), how far finished pairs lie from their originals."""
        self._drift *= math.exp(-len(shifts) / _DRIFT_MEMORY)
        self._drift += (shifts @ self.whitening).mean(1).sum(0) / _PRIOR_PAIRS

    def likeness(self, sums: torch.Tensor, gaps: torch.Tensor) -> torch.Tensor:
        """(pairs,) how far these sums of two twins go the way that earlier pairs went."""
        scale = (gaps.detach() @ self.whitening).square().sum((1, 2)).mean() + 1e-12
        return (sums @ (self.whitening @ self._drift)).sum(1) / scale

    def forward(self, gaps: torch.Tensor) -> torch.Tensor:
        """(pairs,) the distance's logarithm."""
        return ((gaps @ self.whitening @ self._metric).square().sum((1, 2)) + 1e-12).log() / 2
