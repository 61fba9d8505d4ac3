"""The classical rules for a bandit whose arms' means are uniform in [0, 1].

Shapes: N tasks, A arms, V values that a mean may have.
"""

from abc import abstractmethod
from typing import Protocol, runtime_checkable

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief, observe_all
from lit_metarl.core.choices import best_action
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.random import Stream

_VALUES = 100


@runtime_checkable
class Arms(Protocol):
    """A bandit family."""

    action_size: int

    def log_likelihood(self, mean: Tensor, reward: Tensor) -> Tensor: ...


class _BanditAgent(Agent):
    """Pulls the arm with the highest index, and breaks ties at random. Its `latent` is each arm's mean reward."""

    def __init__(self, family: Arms) -> None:
        if not isinstance(family, Arms):
            raise InputError(
                f"{type(self).__name__} plays bandits. Give it one, such as lit_metarl.envs.GaussianBandit()."
            )
        self.family = family

    @abstractmethod
    def indices(self, belief: Belief, stream: Stream) -> Tensor:
        """(N, A)."""

    def _posterior(self, belief: Belief) -> tuple[Tensor, Tensor]:
        """The (V,) values, and their (N, A, V) probabilities. For both kinds of arm, the mean reward is sufficient."""
        values = (torch.arange(_VALUES).to(belief["latent"]) + 0.5) / _VALUES
        each = self.family.log_likelihood(values, belief["latent"][..., None])
        return values, (belief["pulls"][..., None] * each).softmax(dim=-1)

    def prior(self, count: int) -> Belief:
        zeros = torch.zeros(count, self.family.action_size, dtype=self.dtype, device=self.device)
        return TensorDict({"latent": zeros, "pulls": zeros}, batch_size=[count])

    def condition(self, context: TensorDict) -> Belief:
        return observe_all(self.observe, self.prior(len(context)), context)

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        pulled = transition["action"] * transition["mask"][:, None]
        pulls = belief["pulls"] + pulled
        mean = belief["latent"] + pulled * (transition["reward"][:, None] - belief["latent"]) / pulls.clamp(min=1)
        return TensorDict({"latent": mean, "pulls": pulls}, batch_size=[len(pulls)])

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        indices = self.indices(belief, stream)
        best = (1 + stream.uniform(indices)) * (indices == indices.amax(dim=1, keepdim=True))
        return TensorDict({"action": best_action(best, (self.family.action_size,))}, batch_size=[len(best)])


class Greedy(_BanditAgent):
    """Pulls the arm with the highest posterior mean.

    Args:
        family: The bandit.
    """

    def indices(self, belief: Belief, stream: Stream) -> Tensor:
        values, probabilities = self._posterior(belief)
        return probabilities @ values


class Thompson(_BanditAgent):
    """Draws a mean for each arm from its posterior, and pulls the highest (Thompson, 1933).

    Args:
        family: The bandit.
    """

    def indices(self, belief: Belief, stream: Stream) -> Tensor:
        below = self._posterior(belief)[1].cumsum(dim=-1) < stream.uniform(belief["latent"])[..., None]
        return below.sum(dim=-1).to(belief["latent"])


class UCB(_BanditAgent):
    """Pulls each arm once, and then that with the highest mean reward plus `bonus` / √pulls.

    Args:
        family: The bandit.
        bonus: DPT's authors have 1.
    """

    def __init__(self, family: Arms, bonus: float = 1.0) -> None:
        super().__init__(family)
        require_range(0, bonus=bonus)
        self.bonus = bonus

    def indices(self, belief: Belief, stream: Stream) -> Tensor:
        return (belief["latent"] + self.bonus * belief["pulls"].rsqrt()).where(belief["pulls"] > 0, torch.inf)
