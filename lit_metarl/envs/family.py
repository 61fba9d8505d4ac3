"""What a task family is. Shapes: N tasks, P task parameters, S observation size, A action size, T steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.envs.splits import Portion
from lit_metarl.runtime.errors import require_choice, require_range
from lit_metarl.runtime.random import Stream
from lit_metarl.runtime.settings import Configurable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TaskFamily(Configurable, ABC):
    """A batch of environments that differ only in their task, a plain vector that is never observed.

    Actions lie in [-1, 1], or are one-hot. The batch lives on the device of the tasks that `reset` is given.
    """

    name: ClassVar[str]
    observation_size: int
    action_size: ClassVar[int]
    task_size: ClassVar[int]
    #: Published lists by name, each a function from a count to (count, P). The first is the default.
    task_lists: ClassVar[Mapping[str, Callable[[int], np.ndarray]]]
    #: Whether an episode can end before the time limit.
    terminates: ClassVar[bool] = False
    #: Whether the family is scored by `sparse_reward`, with the dense `reward` left to guide critics.
    sparse: ClassVar[bool] = False
    #: Whether `step` gives `success`.
    has_success: ClassVar[bool] = False
    #: Whether an action is a one-hot choice among `action_size`.
    discrete: ClassVar[bool] = False
    #: The lower and the higher reward, if there are only two.
    reward_levels: ClassVar[tuple[float, float] | None] = None
    #: How many tasks an online method gets by default.
    task_count = 200
    #: All that `step` depends on, as (N, ...) tensors that are replaced and never written to.
    state: dict[str, Tensor]

    def __init__(self, horizon: int) -> None:
        super().__init__()
        require_range(1, horizon=horizon)
        self.horizon = horizon

    def task_list(self, name: str, count: int) -> Tensor:
        """(count, P): the tasks that a published code base gives the indices 0 to count - 1."""
        require_choice(f"task_list for {self.name}", name, self.task_lists)
        return torch.from_numpy(np.ascontiguousarray(self.task_lists[name](count), dtype=np.float64))

    def standard_split(self) -> dict[str, Portion | str]:
        """The splits that an online method gets by default. Training takes the rest."""
        return {"val": 0.1, "test": 0.2}

    @abstractmethod
    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        """Start an episode in each of the (N, P) tasks, and return the (N, S) observations."""

    @abstractmethod
    def step(self, action: Tensor) -> TensorDict:
        """(N, A) -> `next_observation` (N, S) and `reward`, `terminated`, `truncated` (N,).

        A family may add `sparse_reward` and `success` (N,), and a grid the `cell` that the step ended on.
        """

    def restart(self, tasks: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        """Like `reset`, but only where the (N,) `mask` is true. The other observations mean nothing."""
        running = TensorDict(self.state, batch_size=[len(mask)])
        observation = self.reset(tasks, stream)
        self.state = TensorDict(self.state, batch_size=[len(mask)]).where(mask, running).to_dict()
        return observation

    def restore(self, tasks: Tensor, state: dict[str, Tensor]) -> None:
        """Go on from an earlier `state` of these (N, P) tasks."""
        self.reset(tasks, Stream(0, "restore", device=tasks.device))
        self.state = state

    def sparse_reward(self, reward: Tensor) -> Tensor:
        """The sparse reward that goes with a dense one."""
        raise NotImplementedError(f"{self.name} has no sparse reward")

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor | None:
        """(N,): the best return from the (N, S) starts for an agent that is told its task, if known."""
        return None

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        """(N, A): what a scripted controller does that is told its task."""
        raise NotImplementedError(f"{self.name} has no scripted controller")

    def cell_observations(self) -> Tensor | None:
        """(C, S): what is observed in each cell of a grid."""
        return None

    def goal_prior(self) -> Tensor | None:
        """(C,): the chance that each cell is the goal. Times every step's `likelihood`, it is the exact posterior."""
        return None

    def likelihood(self, transition: TensorDict) -> Tensor:
        """(N,) -> (N, C): the chance of each step's reward, were the goal in each cell."""
        raise NotImplementedError(f"{self.name} has no exact posterior")

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor | None:
        """(N, T): how far each logged step is from what its task would give, if that can be told."""
        return None

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        """Draw one episode of each task: `episodes` is (N, T) and `colours` (N, 4)."""
        for rewards, colour in zip(episodes["reward"], colours, strict=True):
            axes.plot(rewards, color=colour)
        axes.set(xlabel="step", ylabel="reward")
