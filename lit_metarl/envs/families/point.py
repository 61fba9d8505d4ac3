"""Point robots: a position in the plane that moves by 0.1 per axis and step, and is paid minus its distance."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.choices import one_hot
from lit_metarl.core.errors import require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.envs.families.task_lists import AUTHORS_SEED, BEYOND, circle, fixed, uniform

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SPEED = 0.1


def _goals_on_arc(count: int) -> np.ndarray:
    angles = np.linspace(0, np.pi, count)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _shuffled_goals_on_arc(count: int) -> np.ndarray:
    return _goals_on_arc(count)[np.random.RandomState(AUTHORS_SEED).permutation(count)]


def _winds(count: int) -> np.ndarray:
    # The authors draw every x before the first y.
    return np.random.RandomState(AUTHORS_SEED).uniform(-0.05, 0.05, (2, count)).T


class _Point(TaskFamily):
    """By default the task is the goal, there is no wind, and episodes start at the origin."""

    observation_size = 2
    action_size = 2
    task_size = 2
    in_torch = True

    def _goals(self, tasks: Tensor) -> Tensor:
        return tasks

    def _winds(self, tasks: Tensor) -> Tensor:
        return torch.zeros_like(tasks)

    def _starts(self, tasks: Tensor, stream: Stream) -> Tensor:
        return torch.zeros_like(tasks)

    def _reward(self, distance: Tensor) -> Tensor:
        return -distance

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        self.state = {
            "goal": self._goals(tasks),
            "wind": self._winds(tasks),
            "position": self._starts(tasks, stream),
            "steps": torch.zeros(len(tasks), dtype=torch.long, device=tasks.device),
        }
        return self.state["position"]

    def step(self, action: Tensor) -> TensorDict:
        position = self.state["position"] + SPEED * action.clamp(-1, 1) + self.state["wind"]
        steps = self.state["steps"] + 1
        self.state = self.state | {"position": position, "steps": steps}
        outcome = {
            "next_observation": position,
            "reward": self._reward((position - self.state["goal"]).norm(dim=-1)),
            "terminated": torch.zeros_like(steps, dtype=torch.bool),
            "truncated": steps >= self.horizon,
        }
        return TensorDict(outcome, batch_size=[len(action)])

    def place(self, tasks: Tensor, observation: Tensor) -> Tensor:
        self.reset(tasks, Stream(0, "place", device=tasks.device))
        self.state = self.state | {"position": observation}
        return torch.ones_like(tasks[:, 0], dtype=torch.bool)

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor:
        # The axes move independently, so one path is nearest to the goal at every step at once.
        steps = torch.arange(1, self.horizon + 1).to(tasks)[:, None, None]
        gaps = (self._goals(tasks) - starts - steps * self._winds(tasks)).abs() - SPEED * steps
        rewards = self._reward(gaps.clamp(min=0).norm(dim=-1))
        return (self.sparse_reward(rewards) if self.sparse else rewards).sum(dim=0)

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        return ((self._goals(tasks) - observation - self._winds(tasks)) / SPEED).clamp(-1, 1)

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        return (logged["reward"] - self._paid(tasks, logged)).abs()

    def _paid(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        return self._reward((logged["next_observation"] - self._goals(tasks)[:, None]).norm(dim=-1))

    def reward_of(self, tasks: Tensor, logged: TensorDict) -> Tensor | None:
        return self._paid(tasks, logged)

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        paths = torch.cat([episodes["observation"][:, :1], episodes["next_observation"]], dim=1)
        for path, colour in zip(paths.numpy(), colours, strict=True):
            axes.plot(*path.T, color=colour, linewidth=1.2, marker=".", markersize=3)
        x, y = self._goals(tasks).numpy().T
        axes.scatter(x, y, c=colours, marker="*", s=110, edgecolors="black", linewidths=0.5, zorder=3)
        axes.set(xlabel="x", ylabel="y")
        axes.set_aspect("equal", adjustable="datalim")


class PointRobot(_Point):
    """Reach a goal in the square [-1, 1]² from a random start in it.

    Args:
        horizon: Steps per episode.
    """

    name = "point-robot"
    task_lists = MappingProxyType(dict.fromkeys(["focal", "gentle"], uniform(AUTHORS_SEED, -1, 1, 2)))

    def __init__(self, horizon: int = 20) -> None:
        super().__init__(horizon)

    def _starts(self, tasks: Tensor, stream: Stream) -> Tensor:
        return 2 * stream.uniform(tasks) - 1

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        return self.as_tasks(circle(1.5))


class DiscretePointRobot(PointRobot):
    """The point robot with two choices per step: down, stay or up along each axis.

    Args:
        horizon: Steps per episode.
    """

    name = "discrete-point-robot"
    action_size, discrete, choices = 6, True, (3, 3)

    def step(self, action: Tensor) -> TensorDict:
        return super().step(action[:, 2::3] - action[:, 0::3])

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        return one_hot(super().oracle_action(tasks, observation).round() + 1, self.choices).to(tasks)

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor:
        # Along each axis it moves until it is within half a step of the goal.
        steps, gaps = torch.arange(1, self.horizon + 1).to(tasks)[:, None, None], (tasks - starts).abs()
        return -(gaps - SPEED * (gaps / SPEED).round().minimum(steps)).norm(dim=-1).sum(dim=0)


class T2DAPointRobot(_Point):
    """Reach a goal in the square [-1, 1]² from the origin, as in the datasets of Meta-DT and T2DA.

    Args:
        horizon: Steps per episode.
    """

    name = "t2da-point-robot"
    task_lists = MappingProxyType({"t2da": fixed(uniform(123456, -1, 1, 2)(50))})
    held_out = MappingProxyType({"t2da": 5})

    def __init__(self, horizon: int = 20) -> None:
        super().__init__(horizon)

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        return self.as_tasks(circle(1.5))


class MAMLPoint(_Point):
    """MAML's point: reach a goal in [-0.5, 0.5]² from the origin. Coming within 0.01 on both axes ends the episode.

    Args:
        horizon: Steps per episode.
    """

    name = "maml-point"
    terminates = True
    task_lists = MappingProxyType({"uniform": uniform(0, -0.5, 0.5, 2)})

    def __init__(self, horizon: int = 100) -> None:
        super().__init__(horizon)

    def step(self, action: Tensor) -> TensorDict:
        outcome = super().step(action)
        return outcome.set("terminated", (self.state["position"] - self.state["goal"]).abs().amax(dim=-1) < 0.01)

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        return self.as_tasks(circle(1.0))


class Semicircle(_Point):
    """Reach a goal on the upper unit half circle from the origin. CSRO calls this `point-robot`.

    Args:
        horizon: Steps per episode.
    """

    name = "semicircle"
    task_lists = MappingProxyType(
        {"csro": _goals_on_arc, "focal": _goals_on_arc, "focal-shuffled": _shuffled_goals_on_arc}
    )

    def __init__(self, horizon: int = 20) -> None:
        super().__init__(horizon)

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        below = np.linspace(0, np.pi / 4, BEYOND // 2 + 1)[1:]
        angles = np.concatenate([-below, np.pi + below])
        return self.as_tasks(np.stack([np.cos(angles), np.sin(angles)], axis=1))


class SparsePointRobot(Semicircle):
    """The semicircle, scored by max(0, 1 - distance / radius). Success is coming within the radius.

    Args:
        horizon: Steps per episode.
        radius: Distance from the goal within which the sparse reward is paid.
    """

    name = "sparse-point-robot"
    sparse = True
    has_success = True

    def __init__(self, horizon: int = 20, radius: float = 0.2) -> None:
        super().__init__(horizon)
        require_range(1e-6, radius=radius)
        self.radius = radius

    def sparse_reward(self, reward: Tensor) -> Tensor:
        return (1 + reward / self.radius).clamp(min=0)

    def step(self, action: Tensor) -> TensorDict:
        outcome = super().step(action)
        sparse_reward = self.sparse_reward(outcome["reward"])
        return outcome.update({"sparse_reward": sparse_reward, "success": sparse_reward > 0})


class SparseSemicircle(Semicircle):
    """VariBAD's semicircle: 1 - distance within the radius, and nothing outside. Success is coming within it.

    Args:
        horizon: Steps per episode.
        radius: Distance from the goal within which the reward is paid.
    """

    name = "sparse-semicircle"
    check_tasks = False
    has_success = True

    def __init__(self, horizon: int = 100, radius: float = 0.2) -> None:
        super().__init__(horizon)
        require_range(1e-6, 0.999, radius=radius)
        self.radius = radius

    def _reward(self, distance: Tensor) -> Tensor:
        return (1 - distance).where(distance <= self.radius, 0)

    def step(self, action: Tensor) -> TensorDict:
        outcome = super().step(action)
        return outcome.set("success", outcome["reward"] > 0)


class PointRobotWind(_Point):
    """Reach (1, 0) from the origin, in a steady wind of up to 0.05 per axis and step.

    Args:
        horizon: Steps per episode.
    """

    name = "point-robot-wind"
    task_lists = MappingProxyType({"focal": _winds})

    def __init__(self, horizon: int = 25) -> None:
        super().__init__(horizon)

    def _goals(self, tasks: Tensor) -> Tensor:
        return tasks.new_tensor([1.0, 0.0]).expand_as(tasks)

    def _winds(self, tasks: Tensor) -> Tensor:
        return tasks

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        # Rewards are the same in every task here. Only the motion tells them apart.
        drift = logged["next_observation"] - logged["observation"] - SPEED * logged["action"].clamp(-1, 1)
        return super().mismatch(tasks, logged).maximum((drift - tasks[:, None]).norm(dim=-1))

    def reward_of(self, tasks: Tensor, logged: TensorDict) -> None:
        return None

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        return self.as_tasks(circle(0.08))
