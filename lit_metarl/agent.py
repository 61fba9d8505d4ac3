"""What every method looks like from outside, and what it is told about its world.

Transitions use the same keys everywhere: `observation`, `action`, `reward`, `next_observation` and
`terminated`, plus `sparse_reward` in a sparse family. Contexts and episodes add `mask`, which is false
on padding. Rewards and flags have no feature axis. N counts the tasks of a batch.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.runtime.random import Stream

#: What an agent holds about each of N tasks. If it has a vector for the task, its key is `latent`.
Belief = TensorDict


@dataclass(frozen=True)
class Spec:
    """All that a method learns about its data before training. Actions lie in [-1, 1]."""

    observation_size: int
    action_size: int
    #: Whether transitions carry `sparse_reward`.
    sparse: bool = False
    #: Observations are divided by this before a network sees them.
    observation_scale: tuple[float, ...] | None = None

    @property
    def sizes(self) -> tuple[int, int]:
        return self.observation_size, self.action_size


class Agent(ABC):
    """Acts in N tasks at once, without being told which they are."""

    @abstractmethod
    def prior(self, count: int) -> Belief:
        """The belief before any experience."""

    @abstractmethod
    def condition(self, context: TensorDict) -> Belief:
        """The belief after the (N, rows) transitions of `context`, which are ordered and masked."""

    @abstractmethod
    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        """Prepare the tasks where the (N,) `mask` is true for a new episode."""

    @abstractmethod
    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        """The `action` for each (N, S) observation, and whatever a learner wants kept with it."""

    @abstractmethod
    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        """The belief after one more (N,) transition."""
