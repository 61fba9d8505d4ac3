"""What every method looks like from outside, and what it is told about its world.

Transitions use the same keys everywhere: `observation`, `action`, `reward`, `next_observation` and
`terminated`, plus `sparse_reward` in a sparse family. Contexts and episodes add `mask`, which is false
on padding. Rewards and flags have no feature axis. N counts the tasks of a batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, cast

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.choices import Choices
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.core.spaces import Images, ImageUnits

#: What an agent holds about each of N tasks. If it has a vector for the task, its key is `latent`.
Belief = TensorDict
#: What a DataModule can measure the units of, so that a method standardises it.
Unit = Literal["observations", "rewards", "reward_mean", "changes"]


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
    #: If given, rewards are divided by this.
    reward_scale: float | None = None
    #: Whether an action is a one-hot choice among `action_size`, or several such side by side.
    discrete: bool = False
    #: Steps per episode.
    horizon: int = 0
    #: Episodes per trial, where the method learns from its own trials.
    episodes: int = 0
    #: Parameters per task, and tasks in the list. Only oracles, task decoders and classifiers have a use for them.
    task_size: int = 0
    task_count: int = 0
    #: Off-policy, the parameters of each training task. Only oracles read them.
    train_tasks: tuple[tuple[float, ...], ...] = ()
    #: The lower and the higher reward, if there are only two.
    reward_levels: tuple[float, float] | None = None
    #: On a grid, each cell's chance of being the goal. Transitions then carry `cell`.
    goal_prior: tuple[float, ...] | None = None
    #: On a grid, how a cell is observed.
    view: str | None = None
    #: If a discrete action is several choices: the number of options in each.
    choices: Choices | None = None
    #: The images among an observation's entries. If it has nothing but images of bytes, it comes as uint8.
    images: Images = ()
    #: For each of those, its mean in the training tasks, and the pixels' spread around that.
    image_units: ImageUnits = field(default=(), repr=False)
    #: If given, this is subtracted from rewards before they are divided.
    reward_shift: float | None = None
    #: If given, how far each entry of a standardised observation typically moves in a step.
    change_scale: tuple[float, ...] | None = None
    #: Whether the logs lack the observation after a terminal step, and repeat the one before it.
    ends_unseen: bool = False
    #: During `build`, any parts that the method has been given in place of those that the spaces would choose.
    observation_encoder: Configurable | None = None
    action_head: Configurable | None = None

    @property
    def action_choices(self) -> Choices:
        return tuple(self.choices or [self.action_size]) if self.discrete else ()

    @property
    def sizes(self) -> tuple[int, int]:
        return self.observation_size, self.action_size


class Agent(ABC):
    """Acts in N tasks at once, without being told which they are."""

    #: What an oracle is given: the true task as its belief's `latent`, or with each transition the
    #: `likelihood` of every goal.
    privilege: ClassVar[Literal["task", "posterior"] | None] = None
    #: The type of the numbers in its tasks, observations and contexts.
    dtype: torch.dtype = torch.float32
    if TYPE_CHECKING:  # A LightningModule's cannot be assigned to.

        @property
        def device(self) -> torch.device: ...

    else:
        #: Where those are put.
        device = torch.device("cpu")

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

    def to_own_device(self, batch: TensorDict) -> TensorDict:
        """The batch on this agent's device and in its precision."""
        moved = batch.apply(lambda part: part.to(self.device, self.dtype if part.is_floating_point() else None))
        return cast(TensorDict, moved)


class Memoryless(Agent):
    """Learns nothing within a trial."""

    def prior(self, count: int) -> Belief:
        latent = torch.zeros(count, 0, dtype=self.dtype, device=self.device)
        return TensorDict({"latent": latent}, batch_size=[count])

    def condition(self, context: TensorDict) -> Belief:
        return self.prior(len(context))

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return belief


class Delegating(Agent):
    """Is another agent, except where a subclass says otherwise."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def prior(self, count: int) -> Belief:
        return self.agent.prior(count)

    def condition(self, context: TensorDict) -> Belief:
        return self.agent.condition(context)

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return self.agent.begin_episode(belief, mask, stream)

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        return self.agent.act(belief, observation, greedy=greedy, stream=stream)

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return self.agent.observe(belief, transition)


def observe_all(observe: Callable[[Belief, TensorDict], Belief], belief: Belief, context: TensorDict) -> Belief:
    """The belief after observing an (N, rows) context, row by row."""
    for transition in context.unbind(1):
        belief = observe(belief, transition)
    return belief
