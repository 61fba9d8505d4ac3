"""How AMAGO's critics stand for a value and learn it, whatever the rewards' scale.

Shapes: C critics, G discounts, O outputs per value.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.normalisers import moments


def symlog(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def symexp(values: Tensor) -> Tensor:
    return values.sign() * values.abs().expm1()


class ValueLoss(Configurable, nn.Module, ABC):
    """The base of both."""

    #: O. With one, a discrete critic gives every option's value at once. With more, it is given the action.
    outputs = 1

    def build(self, discounts: int) -> None:
        """Create what it keeps for each of the G discounts."""

    @abstractmethod
    def value(self, outputs: Tensor) -> Tensor:
        """(..., G, O) -> (..., G), in the units of the targets."""

    @abstractmethod
    def normalised(self, outputs: Tensor) -> Tensor:
        """The same in units near 1, in which the actor compares actions."""

    def update(self, targets: Tensor, weights: Tensor) -> None:
        """Take note of (..., G) targets with (...) weights. Every rank must call it."""

    @abstractmethod
    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(C, ..., G, O) and (..., G) -> (C, ..., G) losses."""


class PopArt(ValueLoss):
    """The squared error, in units of each discount's targets (van Hasselt et al., 2016).

    PopArt passes an output x through wx + b, and changes w and b so that σ(wx + b) + μ stays the same when the targets'
    moments move. In AMAGO nothing else changes those two. So the value is x itself, and (x - μ) / σ is its normal form.

    Args:
        rate: Of the moving averages. The first updates weigh more, so that the start is forgotten at once.
    """

    count: Tensor
    mean: Tensor
    square: Tensor

    def __init__(self, rate: float = 5e-4) -> None:
        super().__init__()
        require_range(1e-6, 1, rate=rate)
        self.rate = rate

    def build(self, discounts: int) -> None:
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(discounts))
        self.register_buffer("square", torch.ones(discounts))

    @property
    def spread(self) -> Tensor:
        return (self.square - self.mean.square()).clamp(1e-4, 1e8).sqrt()

    def value(self, outputs: Tensor) -> Tensor:
        return outputs[..., 0]

    def normalised(self, outputs: Tensor) -> Tensor:
        return (outputs[..., 0] - self.mean) / self.spread

    def update(self, targets: Tensor, weights: Tensor) -> None:
        _, mean, variance = moments(targets.flatten(end_dim=-2), weights.flatten())
        rate = self.rate / (1 - (1 - self.rate) ** self.count.add_(1))
        self.mean.lerp_(mean, rate)
        self.square.lerp_(variance + mean.square(), rate)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs[..., 0] - targets) / self.spread).square()


class TwoHot(ValueLoss):
    """AMAGO-2's classification: the symlog of a target is split between the two bins beside it.

    Args:
        bins: How many, evenly spaced in the symlog.
        lowest: The value of the first bin, in the units of the scaled rewards. Lower targets count as that.
        highest: The value of the last.
    """

    def __init__(self, bins: int = 128, lowest: float = -1e5, highest: float = 1e5) -> None:
        super().__init__()
        require_range(2, bins=bins)
        if not -math.inf < lowest < highest < math.inf:
            raise InputError(f"The bins reach from {lowest} to {highest}. Give a finite lowest below the highest.")
        self.outputs, self._ends = bins, symlog(torch.tensor([lowest, highest], dtype=torch.float64)).tolist()

    def _centres(self, like: Tensor) -> Tensor:
        return torch.linspace(self._ends[0], self._ends[1], self.outputs, dtype=like.dtype, device=like.device)

    def value(self, outputs: Tensor) -> Tensor:
        return symexp(self.normalised(outputs))

    def normalised(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1) @ self._centres(outputs)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        centres = self._centres(targets)
        distances = (symlog(targets).clamp(*self._ends)[..., None] - centres).abs() / (centres[1] - centres[0])
        return -((1 - distances).relu() * outputs.log_softmax(dim=-1)).sum(dim=-1)
