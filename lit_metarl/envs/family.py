"""What a task family is. Shapes: N tasks, P task parameters, S observation size, A action size, T steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.runtime.errors import require_choice, require_range
from lit_metarl.runtime.random import Stream
from lit_metarl.runtime.settings import Configurable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TaskFamily(Configurable, ABC):
    """A batch of environments that differ only in their task, a plain vector that is never observed.

    Actions lie in [-1, 1]. The batch lives on the device of the tasks that `reset` is given.
    """

    name: ClassVar[str]
    observation_size: ClassVar[int]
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

    def __init__(self, horizon: int) -> None:
        super().__init__()
        require_range(1, horizon=horizon)
        self.horizon = horizon

    def task_list(self, name: str, count: int) -> Tensor:
        """(count, P): the tasks that a published code base gives the indices 0 to count - 1."""
        require_choice(f"task_list for {self.name}", name, self.task_lists)
        return torch.from_numpy(np.ascontiguousarray(self.task_lists[name](count), dtype=np.float64))

    @abstractmethod
    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        """Start an episode in each of the (N, P) tasks, and return the (N, S) observations."""

    @abstractmethod
    def step(self, action: Tensor) -> TensorDict:
        """(N, A) -> `next_observation` (N, S) and `reward`, `terminated`, `truncated` (N,).

        A family may add `sparse_reward` and `success` (N,).
        """

    def sparse_reward(self, reward: Tensor) -> Tensor:
        """The sparse reward that goes with a dense one."""
        raise NotImplementedError(f"{self.name} has no sparse reward")

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor | None:
        """(N,): the best return from the (N, S) starts for an agent that is told its task, if known."""
        return None

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        """(N, A): what a scripted controller does that is told its task."""
        raise NotImplementedError(f"{self.name} has no scripted controller")

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor | None:
        """(N, T): how far each logged step is from what its task would give, if that can be told."""
        return None

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        """Draw one episode of each task: `episodes` is (N, T) and `colours` (N, 4)."""
        for rewards, colour in zip(episodes["reward"], colours, strict=True):
            axes.plot(rewards, color=colour)
        axes.set(xlabel="step", ylabel="reward")
