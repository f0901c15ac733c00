"""ReLUs whose gradient does not depend on which side of 0 a value just happens to lie.

That is particular to one network, so a change that exploits it does not carry over to another.
The idea is that of Wang et al., "Rethinking the Backward Propagation for Adversarial
Transferability" (NeurIPS 2023).
"""

from typing import Any

import torch
from torch import nn

_SAMPLED_IMAGES = 4


class _SoftGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, softness: float) -> torch.Tensor:
        context.save_for_backward(values)
        context.softness = softness
        return values.relu()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        (values,) = context.saved_tensors
        others = (0, *range(2, values.ndim))
        spreads = values[:_SAMPLED_IMAGES].float().std(others, correction=0, keepdim=True)
        steepness = 1 / (context.softness * spreads).clamp(min=1e-4)
        return (values * steepness.to(values.dtype)).sigmoid_().mul_(gradients[0]), None


class SoftReLU(nn.Module):
    """A ReLU with a sigmoid as its slope, `softness` of each channel's standard deviations wide."""

    def __init__(self, softness: float) -> None:
        super().__init__()
        self.softness = softness

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return _SoftGradient.apply(values, self.softness)


def soften(network: nn.Module, softness: float) -> None:
    """Replace its ReLUs. Its outputs stay the same."""
    for name, part in list(network.named_modules()):
        if isinstance(part, nn.ReLU):
            network.set_submodule(name, SoftReLU(softness))
