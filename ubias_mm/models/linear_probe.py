"""A linear classifier on frozen features, and how it would do on each image had it not seen it."""

import torch
from torch import nn
from torch.nn import functional

from ubias_mm.models.observers import margins

_SHRINKAGE = 0.3  # Of a feature's mean variance, for as many images as features.
_TEMPERATURES = (2, 3, 4, 6, 8, 11, 15, 20, 30)
_ROWS = 4096


@torch.no_grad()
def fit_linear_probe(
    classifier: nn.Linear, features: torch.Tensor, labels: torch.Tensor
) -> torch.Tensor:
    """Set the classifier by ridge regression, and return (N,) margins with each image left out."""
    count, width = features.shape
    classes, centre = classifier.out_features, features.mean(0)
    centred = features - centre
    covariance = (centred.T @ centred).double()
    ridge = _SHRINKAGE * width * covariance.diagonal().mean() / count + 1e-6
    inverse = (covariance + ridge * torch.eye(width, device=features.device)).inverse().float()
    weights = centred.new_zeros(classes, width).index_add_(0, labels, centred) @ inverse
    priors = torch.bincount(labels, minlength=classes) / count

    def left_out(rows: torch.Tensor, truths: torch.Tensor) -> torch.Tensor:
        """(temperatures, rows) margins. Ridge regression has them in closed form."""
        wanted = functional.one_hot(truths, classes)
        leverage = (((rows @ inverse) * rows).sum(1, keepdim=True) + 1 / count).clamp(max=0.999)
        scores = wanted - (wanted - rows @ weights.T - priors) / (1 - leverage)
        return torch.stack([margins(scale * scores, truths) for scale in _TEMPERATURES])

    found = torch.cat(
        list(map(left_out, centred.split(_ROWS), labels.split(_ROWS), strict=True)), 1
    )
    best = int(functional.logsigmoid(found).sum(1).argmax())
    classifier.weight.copy_(_TEMPERATURES[best] * weights)
    classifier.bias.copy_(_TEMPERATURES[best] * (priors - weights @ centre))
    return found[best]
