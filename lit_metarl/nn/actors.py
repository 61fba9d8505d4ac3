"""Policies over actions in [-1, 1]."""

import math
from typing import NamedTuple

from torch import Tensor


class TanhGaussian(NamedTuple):
    """tanh(mean + std · noise), with both parameters (..., A)."""

    mean: Tensor
    log_std: Tensor

    @classmethod
    def from_output(cls, output: Tensor) -> "TanhGaussian":
        """From a network's (..., 2A) output, with log σ held to [-20, 0]."""
        mean, log_std = output.chunk(2, dim=-1)
        return cls(mean, log_std.clamp(-20, 0))

    def greedy(self) -> Tensor:
        return self.mean.tanh()

    def sample(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action (..., A) from standard normal noise, and its log density (...)."""
        action = self.mean.addcmul(self.log_std.exp(), noise).tanh()
        gaussian = -0.5 * (noise.square() + math.log(2 * math.pi)) - self.log_std
        return action, (gaussian - (1 - action.square() + 1e-6).log()).sum(dim=-1)
