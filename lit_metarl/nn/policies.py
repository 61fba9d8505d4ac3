"""Distributions over actions. They take their noise from a stream, which those of torch and TorchRL cannot.

Shapes: A action size, K choices of a discrete action.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lit_metarl.core.choices import Choices, best_action
from lit_metarl.core.random import Stream

_NEARLY_ONE = 0.999999


class Policy(ABC):
    """A batch of distributions over (..., A) actions. An action beyond [-1, 1] is clipped before it is taken."""

    @abstractmethod
    def greedy(self) -> Tensor:
        """The action to take without noise."""

    @abstractmethod
    def rsample(self, stream: Stream) -> tuple[Tensor, Tensor]:
        """An action that a critic's gradient passes through, and its (...) log probability."""

    @abstractmethod
    def log_prob(self, action: Tensor) -> Tensor:
        """(..., A) -> (...)."""

    def sample(self, stream: Stream) -> Tensor:
        """An action to explore with."""
        return self.rsample(stream)[0]

    def entropy(self) -> Tensor:
        """(...). Only the on-policy learners need it."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy, which PPO and A2C need")

    def divergence(self, other: Any) -> Tensor:
        """(...): KL(self ‖ other), for another of its kind. Only MAML and ProMP need it."""
        raise NotImplementedError


@dataclass
class DiagonalGaussian(Policy):
    """mean + std · noise. The mean is (..., A), and the (A,) `log_std` is the same in every state."""

    mean: Tensor
    log_std: Tensor

    def greedy(self) -> Tensor:
        return self.mean

    def sample(self, stream: Stream) -> Tensor:
        return self.mean + self.log_std.exp() * stream.normal(self.mean)

    def rsample(self, stream: Stream) -> tuple[Tensor, Tensor]:
        action = self.sample(stream)
        return action.clamp(-1, 1), self.log_prob(action)

    @cached_property
    @torch.enable_grad()  # Its first use may need no gradient, and a later one may.
    def _log_normaliser(self) -> Tensor:
        return (self.log_std + math.log(2 * math.pi) / 2).sum()

    def log_prob(self, action: Tensor) -> Tensor:
        return -((action - self.mean) / self.log_std.exp()).square().sum(dim=-1) / 2 - self._log_normaliser

    def entropy(self) -> Tensor:
        return (self._log_normaliser + len(self.log_std) / 2).expand(self.mean.shape[:-1])


@dataclass
class ClippedGaussian(Policy):
    """mean + std · noise, clipped to [-1, 1], with both parameters (..., A).

    An action on a bound has the probability of the whole tail beyond it (Fujita and Maeda, 2018). So the action that
    was taken is all that a policy gradient needs, and the noise that clipping discards adds nothing to its variance.
    """

    mean: Tensor
    log_std: Tensor

    def greedy(self) -> Tensor:
        return self.mean.clamp(-1, 1)

    def sample(self, stream: Stream) -> Tensor:
        return self.mean.addcmul(self.log_std.exp(), stream.normal(self.mean)).clamp(-1, 1)

    def rsample(self, stream: Stream) -> tuple[Tensor, Tensor]:
        return (action := self.sample(stream)), self.log_prob(action)

    def log_prob(self, action: Tensor) -> Tensor:
        noise = (action - self.mean) * (-self.log_std).exp()
        # Far out in a tail, single precision has no second derivative.
        tail = (torch.special.erfc((noise * action.sign()).clamp(max=6) / 2**0.5) / 2).log()
        return tail.where(action.abs() >= 1, _log_gaussian(noise, self.log_std)).sum(dim=-1)

    def divergence(self, other: "ClippedGaussian") -> Tensor:
        """That of the two Gaussians before they are clipped, which is an upper bound."""
        log_ratio, shift = self.log_std - other.log_std, (self.mean - other.mean) * (-other.log_std).exp()
        return (((2 * log_ratio).exp() + shift.square() - 1) / 2 - log_ratio).sum(dim=-1)


def _log_slope(drawn: Tensor) -> Tensor:
    """Of tanh, in a form that stays exact where that saturates."""
    return 2 * (math.log(2) - drawn - softplus(-2 * drawn))


def _log_gaussian(noise: Tensor, log_std: Tensor) -> Tensor:
    return -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std


@dataclass
class TanhGaussian(Policy):
    """tanh(mean + std · noise), with both parameters (..., A)."""

    mean: Tensor
    log_std: Tensor

    def greedy(self) -> Tensor:
        return self.mean.tanh()

    def rsample(self, stream: Stream) -> tuple[Tensor, Tensor]:
        drawn, gaussian = self._draw(stream)
        return drawn.tanh(), (gaussian - _log_slope(drawn)).sum(dim=-1)

    def rsample_floored(self, stream: Stream) -> tuple[Tensor, Tensor]:
        """As FOCAL's code has it: tanh's slope is floored, so the entropy stops pulling back a saturated action."""
        drawn, gaussian = self._draw(stream)
        action = drawn.tanh()
        return action, (gaussian - (1 - action.square() + 1e-6).log()).sum(dim=-1)

    def _draw(self, stream: Stream) -> tuple[Tensor, Tensor]:
        noise = stream.normal(self.mean)
        return self.mean.addcmul(self.log_std.exp(), noise), _log_gaussian(noise, self.log_std)

    def log_prob(self, action: Tensor) -> Tensor:
        """An action on a bound counts as just within it."""
        drawn = action.clamp(-_NEARLY_ONE, _NEARLY_ONE).atanh()
        gaussian = _log_gaussian((drawn - self.mean) * (-self.log_std).exp(), self.log_std)
        return (gaussian - _log_slope(drawn)).sum(dim=-1)


@dataclass
class Categorical(Policy):
    """K independent choices, from the (..., A) logits of all their options."""

    logits: Tensor
    choices: Choices

    @cached_property
    @torch.enable_grad()  # Its first use may need no gradient, and a later one may.
    def log_probs(self) -> Tensor:
        """(..., A), normalised within each choice. Acting does without them."""
        # Reductions over a short last axis are slow on a CPU, so the options go first.
        parts = [part.log_softmax(dim=0) for part in self.logits.movedim(-1, 0).split(list(self.choices))]
        return (torch.cat(parts) if len(parts) > 1 else parts[0]).movedim(0, -1)

    def greedy(self) -> Tensor:
        return best_action(self.logits, self.choices)

    def sample(self, stream: Stream) -> Tensor:
        """With Gumbel noise added, the highest logit is a sample."""
        return best_action(self.logits - stream.uniform(self.logits).log().neg().log(), self.choices)

    def rsample(self, stream: Stream | None = None) -> tuple[Tensor, Tensor]:
        """The mean action, which is each option's probability, and the mean log probability.

        A discrete critic is linear in the action. In place of a sample, these give a learner the exact mean.
        """
        probs = self.log_probs.exp()
        return probs, self.log_prob(probs)

    def log_prob(self, action: Tensor) -> Tensor:
        return (self.log_probs * action).movedim(-1, 0).sum(dim=0)

    def entropy(self) -> Tensor:
        return -self.rsample()[1]

    def divergence(self, other: "Categorical") -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(dim=-1)


def value_of_choices(values: Tensor, action: Tensor, choices: Choices) -> Tensor:
    """From a critic's (..., A) values of every option, to the (...) value of an action: the mean over its choices."""
    return (values * action).sum(dim=-1) / len(choices)


def within_bounds(action: Tensor, choices: Choices) -> Tensor:
    """An action to imitate. To a squashed Gaussian, one that was clipped to a bound would be infinitely far out."""
    return action if choices else action.clamp(-0.99, 0.99)
