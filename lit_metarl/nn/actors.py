"""Policies over actions in [-1, 1]."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import softplus

_NEARLY_ONE = 0.999999


def _log_slope(drawn: Tensor) -> Tensor:
    """Of tanh, in a form that stays exact where that saturates."""
    return 2 * (math.log(2) - drawn - softplus(-2 * drawn))


def _gaussian(noise: Tensor, log_std: Tensor) -> Tensor:
    return -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std


class TanhGaussian(NamedTuple):
    """tanh(mean + std · noise), with both parameters (..., A)."""

    mean: Tensor
    log_std: Tensor

    @classmethod
    def from_output(cls, output: Tensor, max_log_std: float = 0) -> "TanhGaussian":
        """From a network's (..., 2A) output, with log σ held between -20 and `max_log_std`."""
        mean, log_std = output.chunk(2, dim=-1)
        return cls(mean, log_std.clamp(-20, max_log_std))

    def greedy(self) -> Tensor:
        return self.mean.tanh()

    def sample(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action (..., A) from standard normal noise, and its log density (...)."""
        drawn, gaussian = self._draw(noise)
        return drawn.tanh(), (gaussian - _log_slope(drawn)).sum(dim=-1)

    def log_density(self, action: Tensor) -> Tensor:
        """(..., A) -> (...). An action on a bound counts as just within it."""
        drawn = action.clamp(-_NEARLY_ONE, _NEARLY_ONE).atanh()
        return (_gaussian((drawn - self.mean) * (-self.log_std).exp(), self.log_std) - _log_slope(drawn)).sum(dim=-1)

    def sample_floored(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """As FOCAL's code has it: tanh's slope is floored, so the entropy stops pulling back a saturated action."""
        drawn, gaussian = self._draw(noise)
        action = drawn.tanh()
        return action, (gaussian - (1 - action.square() + 1e-6).log()).sum(dim=-1)

    def _draw(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        return self.mean.addcmul(self.log_std.exp(), noise), _gaussian(noise, self.log_std)


class ClippedGaussian(NamedTuple):
    """mean + std · noise, clipped to the bounds. The mean is (..., A) and lies within them."""

    mean: Tensor
    log_std: Tensor

    def greedy(self) -> Tensor:
        return self.mean

    def sample(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        action = (self.mean + self.log_std.exp() * noise).clamp(-1, 1)
        return action, self.log_density(action)

    def log_density(self, action: Tensor) -> Tensor:
        """(..., A) -> (...): the Gaussian's, also on a bound."""
        return _gaussian((action - self.mean) * (-self.log_std).exp(), self.log_std).sum(dim=-1)
