"""Policies: distributions over actions in [-1, 1], or over discrete ones.

Shapes: A action size, K choices of a discrete action.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lit_metarl.core.choices import Choices, best_action
from lit_metarl.core.random import Stream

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


class Categorical(NamedTuple):
    """K independent choices. `log_probs` is (..., A), and normalised within each."""

    log_probs: Tensor
    choices: Choices

    @classmethod
    def from_output(cls, logits: Tensor, choices: Choices) -> "Categorical":
        # Reductions over a short last axis are slow on a CPU, so the options go first.
        parts = [part.log_softmax(dim=0) for part in logits.movedim(-1, 0).split(list(choices))]
        return cls((torch.cat(parts) if len(parts) > 1 else parts[0]).movedim(0, -1), choices)

    def greedy(self) -> Tensor:
        return best_action(self.log_probs, self.choices)

    def draw(self, uniform: Tensor) -> Tensor:
        """An action from (..., A) uniform noise. With Gumbel noise added, the highest score is a sample."""
        return best_action(self.log_probs - uniform.log().neg().log(), self.choices)

    def log_density(self, action: Tensor) -> Tensor:
        """(..., A) -> (...): the log probability."""
        return (self.log_probs * action).movedim(-1, 0).sum(dim=0)

    def expectation(self) -> tuple[Tensor, Tensor]:
        """The mean action (..., A), which is each option's probability, and the mean log probability (...).

        A discrete critic is linear in the action. In place of a sample, these give a learner the exact mean.
        """
        probs = self.log_probs.exp()
        return probs, self.log_density(probs)


def value_of_choices(values: Tensor, action: Tensor, choices: Choices) -> Tensor:
    """From a critic's (..., A) values of every option, to the (...) value of an action: the mean over its choices."""
    return (values * action).sum(dim=-1) / len(choices)


Policy = TanhGaussian | ClippedGaussian | Categorical


def proposal(policy: Policy, stream: Stream) -> tuple[Tensor, Tensor]:
    """What a critic is to judge: an action that gradients pass through, and its log density."""
    return policy.expectation() if isinstance(policy, Categorical) else policy.sample(stream.normal(policy.mean))


def sampled_action(policy: Policy, stream: Stream) -> Tensor:
    """What an environment is to be given."""
    if isinstance(policy, Categorical):
        return policy.draw(stream.uniform(policy.log_probs))
    return policy.sample(stream.normal(policy.mean))[0]
