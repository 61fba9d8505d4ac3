"""What every method looks like from outside, and what it is told about its world.

Transitions use the same keys everywhere: `observation`, `action`, `reward`, `next_observation` and
`terminated`, plus `sparse_reward` in a sparse family. Contexts and episodes add `mask`, which is false
on padding. Rewards and flags have no feature axis. N counts the tasks of a batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.runtime.random import Stream

#: What an agent holds about each of N tasks. If it has a vector for the task, its key is `latent`.
Belief = TensorDict


def scored_reward(transitions: TensorDict) -> Tensor:
    return transitions["sparse_reward" if "sparse_reward" in transitions else "reward"]


@dataclass(frozen=True)
class Spec:
    """All that a method learns about its data before training. Actions lie in [-1, 1], or are one-hot."""

    observation_size: int
    action_size: int
    #: Whether transitions carry `sparse_reward`.
    sparse: bool = False
    #: Observations are divided by this before a network sees them.
    observation_scale: tuple[float, ...] | None = None
    #: If given, this is subtracted from them first.
    observation_shift: tuple[float, ...] | None = None
    #: If given, logged rewards are divided by this.
    reward_scale: float | None = None
    #: Whether an action is a one-hot choice among `action_size`.
    discrete: bool = False
    #: Steps per episode.
    horizon: int = 0
    #: Episodes per trial, where the method learns from its own trials.
    episodes: int = 0
    #: Parameters per task, and tasks in the list. Only oracles, task decoders and classifiers have a use for them.
    task_size: int = 0
    task_count: int = 0
    #: Off-policy, the parameters of each training task. Likewise only for oracles.
    train_tasks: tuple[tuple[float, ...], ...] = ()
    #: The lower and the higher reward, if there are only two.
    reward_levels: tuple[float, float] | None = None
    #: On a grid, each cell's chance of being the goal. Transitions then carry `cell`.
    goal_prior: tuple[float, ...] | None = None
    #: On a grid, how a cell is observed.
    view: str | None = None

    @property
    def sizes(self) -> tuple[int, int]:
        return self.observation_size, self.action_size


class Agent(ABC):
    """Acts in N tasks at once, without being told which they are."""

    #: What an oracle is given: the true task as its belief's `latent`, or with each transition the
    #: `likelihood` of every goal.
    privilege: ClassVar[Literal["task", "posterior"] | None] = None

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
        """The belief after one more (N,) transition. Where its `mask` is false, nothing has happened."""


class Memoryless(Agent):
    """Learns nothing within a trial."""

    def prior(self, count: int) -> Belief:
        return TensorDict(batch_size=[count])

    def condition(self, context: TensorDict) -> Belief:
        return self.prior(len(context))

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return belief


def observe_all(observe: Callable[[Belief, TensorDict], Belief], belief: Belief, context: TensorDict) -> Belief:
    """The belief after observing an (N, rows) context, row by row."""
    for transition in context.unbind(1):
        belief = observe(belief, transition)
    return belief


class Relabeller(Protocol):
    """Replaces rewards while they are collected, from a belief of its own that lasts for a trial."""

    def prior(self, count: int) -> Belief: ...

    def condition(self, context: TensorDict) -> Belief: ...

    def observe(self, belief: Belief, transition: TensorDict) -> Belief: ...

    def imagine(self, stream: Stream) -> TensorDict:
        """A task for each of this rank's N environments. One that begins a trial keeps its task to the end."""

    def relabel(self, belief: Belief, tasks: TensorDict, transition: TensorDict, stream: Stream) -> dict[str, Tensor]:
        """The `reward` of each (N,) transition, and whether it is `imagined`."""


@dataclass(frozen=True)
class Replay:
    """The finished trials that a method wants with each rollout."""

    batches: int
    trials: int
    #: Whether they come with their true `task` index and `task_parameters`.
    with_tasks: bool = False


@dataclass(frozen=True)
class LoggedTrials:
    """The trials that a method wants from logs: one per slot, of so many `episodes` of its task."""

    episodes: int
    #: The update at which its second stage begins.
    second_stage: int
    #: In each stage, the share of the trials whose first episode is another task's, with its rewards recomputed.
    relabelled: tuple[float, float]

    def relabelled_at(self, update: int) -> float:
        return self.relabelled[update >= self.second_stage]


class Experience:
    """One on-policy batch, of this rank's N environments. Lightning leaves a plain object as it is.

    Args:
        rollout: The (N, R) new steps. Each lies at its `position` in its environment's `trial`.
        following: The (N,) `observation`, `latent`, `step` and `episode` that the next rollout starts from.
        trials: The (N, K, T) trials that the rollout touches, each from its first step, padded and masked.
        replayed: (batches, B, T) finished trials: this rank's share of what `Replay` asks for.
    """

    def __init__(
        self, rollout: TensorDict, following: TensorDict, trials: TensorDict, replayed: TensorDict | None
    ) -> None:
        self.rollout, self.following, self.trials, self.replayed = rollout, following, trials, replayed

    def __len__(self) -> int:
        return len(self.rollout)
