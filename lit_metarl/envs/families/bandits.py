"""Multi-armed bandits. A task is the arms' mean rewards, and one episode holds all pulls of a trial.

Shapes: N tasks, A arms, T pulls.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.family import Scoring, TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.envs.families.task_lists import uniform

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Bandit(TaskFamily):
    """Each arm's mean is uniform in [0, 1]. The observation is always 1."""

    observation_size = 1
    discrete = in_torch = True
    check_tasks = False
    scoring = Scoring(adapting=0, scored=1)

    def __init__(self, arms: int, horizon: int) -> None:
        super().__init__(horizon)
        require_range(2, 1000, arms=arms)
        self.action_size = self.task_size = arms
        self.task_lists = {"uniform": uniform(0, 0, 1, arms)}

    @abstractmethod
    def _luck(self, like: Tensor, stream: Stream) -> Tensor: ...

    @abstractmethod
    def _pay(self, mean: Tensor, luck: Tensor) -> Tensor: ...

    @abstractmethod
    def log_likelihood(self, mean: Tensor, reward: Tensor) -> Tensor:
        """Of a reward from an arm with that mean, up to a constant."""

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        steps = torch.zeros(len(tasks), 1, dtype=torch.long, device=tasks.device)
        self.state = {"means": tasks, "luck": self._luck(tasks.new_empty(len(tasks), self.horizon), stream)}
        self.state["steps"] = steps
        return torch.ones_like(tasks[:, :1])

    def step(self, action: Tensor) -> TensorDict:
        steps, mean = self.state["steps"], (self.state["means"] * action).sum(dim=1)
        self.state = self.state | {"steps": steps + 1}
        outcome = {
            "next_observation": torch.ones_like(action[:, :1]),
            "reward": self._pay(mean, self.state["luck"].gather(1, steps % self.horizon)[:, 0]),
            "terminated": torch.zeros_like(mean, dtype=torch.bool),
            "truncated": steps[:, 0] + 1 >= self.horizon,
        }
        return TensorDict(outcome, batch_size=[len(action)])

    def measures(self, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
        """The regret is taken on the means, so that luck does not blur it."""
        gaps = tasks.amax(dim=1, keepdim=True) - tasks
        return {"regret": (episodes["action"].sum(dim=1) * gaps).sum(dim=1)}

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor:
        return self.horizon * tasks.amax(dim=1)

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(tasks.argmax(dim=1), self.action_size).to(tasks)

    def blind_return(self) -> float:
        return self.horizon / 2

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        gaps = tasks.amax(dim=1, keepdim=True) - tasks
        for regret, colour in zip((episodes["action"] * gaps[:, None]).sum(dim=-1).cumsum(dim=1), colours, strict=True):
            axes.plot(range(1, len(regret) + 1), regret, color=colour)
        axes.set(xlabel="pull", ylabel="regret so far")


class BernoulliBandit(Bandit):
    """RL²'s bandit. An arm pays 1 with the chance of its mean, and else 0.

    Args:
        arms: How many there are.
        horizon: Pulls per trial.
    """

    name = "bandit-5x10"
    reward_levels = (0.0, 1.0)

    def __init__(self, *, arms: int = 5, horizon: int = 10) -> None:
        super().__init__(arms, horizon)

    def as_tasks(self, parameters: Any) -> Tensor:
        tasks = super().as_tasks(parameters)
        for task in tasks[(tasks != tasks.clamp(0, 1)).any(dim=1)].tolist():
            raise InputError(f"{self.name}: has no arms {task}. Give each a mean from 0 to 1.")
        return tasks

    def _luck(self, like: Tensor, stream: Stream) -> Tensor:
        return stream.uniform(like)

    def _pay(self, mean: Tensor, luck: Tensor) -> Tensor:
        return (luck < mean).to(mean)

    def log_likelihood(self, mean: Tensor, reward: Tensor) -> Tensor:
        return reward * mean.log() + (1 - reward) * (-mean).log1p()


class LongBernoulliBandit(BernoulliBandit):
    """RL²'s bandit with 100 pulls, where greedy play is no longer enough.

    Args:
        arms: How many there are.
        horizon: Pulls per trial.
    """

    name = "bandit-5x100"

    def __init__(self, *, arms: int = 5, horizon: int = 100) -> None:
        super().__init__(arms=arms, horizon=horizon)


class GaussianBandit(Bandit):
    """DPT's bandit. An arm pays its mean plus Gaussian noise.

    Args:
        arms: How many there are.
        horizon: Pulls per trial. The authors have 500.
        noise: The noise's standard deviation.
    """

    name = "gaussian-bandit"

    def __init__(self, *, arms: int = 5, horizon: int = 100, noise: float = 0.3) -> None:
        super().__init__(arms, horizon)
        require_range(1e-6, noise=noise)
        self.noise = noise

    def _luck(self, like: Tensor, stream: Stream) -> Tensor:
        return stream.normal(like)

    def _pay(self, mean: Tensor, luck: Tensor) -> Tensor:
        return mean + self.noise * luck

    def log_likelihood(self, mean: Tensor, reward: Tensor) -> Tensor:
        return -((reward - mean) / self.noise).square() / 2
