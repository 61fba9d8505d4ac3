"""MuJoCo robots that roam the plane: the ant and the humanoid.

Shapes: N tasks, P task parameters, S observation size, A action size, T steps.
"""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.envs.families.mujoco.simulator import Simulator
from lit_metarl.envs.families.task_lists import AUTHORS_SEED, circle, fixed, uniform, with_test_tasks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _even_angles(count: int) -> np.ndarray:
    return 2 * np.pi * np.arange(count)[:, None] / count


def _unit(angles: np.ndarray) -> np.ndarray:
    """(N, 1) -> (N, 2)."""
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=1)


def _goals_in_disc(count: int) -> np.ndarray:
    turn, area = np.split(uniform(AUTHORS_SEED, 0, 1, 2)(count), 2, axis=1)
    return 3 * np.sqrt(area) * _unit(2 * np.pi * turn)


def _goals_near_and_far(count: int) -> np.ndarray:
    """Uniform by area, within radius 1 and from 2.5 to 3. Those have areas π and 2.75π."""
    turn, area = np.split(uniform(AUTHORS_SEED, 0, np.array([1, 3.75]), 2)(count), 2, axis=1)
    return np.sqrt(np.where(area < 1, area, area - 1 + 2.5**2)) * _unit(2 * np.pi * turn)


class _Roaming(Simulator):
    """By default the task is the angle to head in."""

    frame_skip, feels_contacts = 5, True
    task_size = 1

    def _recover(self, observation: np.ndarray) -> tuple[np.ndarray, bool]:
        return np.pad(observation, [(0, 0), (2, 0)])[:, : self.model.nq + self.model.nv], True

    def _progress(self, velocity: np.ndarray) -> np.ndarray:
        return (_unit(self._tasks) * velocity).sum(axis=1)

    def _headings(self, tasks: Tensor) -> Tensor:
        return torch.cat([tasks.cos(), tasks.sin()], dim=1)

    def _targets(self, tasks: Tensor, reach: Tensor) -> Tensor:
        """(N, 2): where to draw each task, beside paths that get as far as `reach`."""
        return self._headings(tasks) * reach

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        paths = episodes["velocity"].where(episodes["mask"][..., None], 0).cumsum(dim=1) * self.step_seconds
        for path, colour in zip(paths.numpy(), colours, strict=True):
            axes.plot(*path.T, color=colour, linewidth=1.2)
        x, y = self._targets(tasks, paths.norm(dim=-1).max()).numpy().T
        axes.scatter(x, y, c=colours, marker="*", s=110, edgecolors="black", linewidths=0.5, zorder=3)
        axes.set(xlabel="x, m", ylabel="y, m")
        axes.set_aspect("equal", adjustable="datalim")


class _Ant(_Roaming):
    file, fields, action_size = "ant.xml", ("xpos",), 8
    start_noise, gaussian_start = 0.1, True

    def _locate(self) -> np.ndarray:
        return self._batch.xpos[:, 1, :2].copy()

    def _costs(self, control: np.ndarray, weight: float) -> np.ndarray:
        return weight * np.square(control).sum(axis=1) + 5e-4 * np.square(self._contacts.clip(-1, 1)).sum(axis=1)


class AntDir(_Ant):
    """Walk in the task's direction, an angle in radians, without jumping or lying down.

    Args:
        horizon: Steps per episode.
    """

    name = "ant-dir"
    observation_size = 27
    terminates = True
    task_lists = MappingProxyType(
        {
            "gentle": uniform(AUTHORS_SEED, 0, 2 * np.pi),
            "focal": fixed(_even_angles(2)),
            "ldm": fixed(np.concatenate([_even_angles(4), _even_angles(4) + np.pi / 4])),
        }
    )
    held_out = MappingProxyType({"focal": 0, "ldm": 4})

    def _observe(self) -> np.ndarray:
        return np.concatenate([self._qpos[:, 2:], self._qvel], axis=1)

    def _fallen(self) -> np.ndarray:
        return (self._qpos[:, 2] < 0.2) | (self._qpos[:, 2] > 1)

    def _reward(self, velocity: np.ndarray, control: np.ndarray) -> np.ndarray:
        return self._progress(velocity) + 1 - self._costs(control, 0.5)


class AntGoal(_Ant):
    """Walk to the task's goal (x, y), and stay there.

    Args:
        horizon: Steps per episode.
        observe_contacts: Observe the 84 contact forces too. CSRO's datasets lack them.
    """

    name = "ant-goal"
    task_size = 2
    task_lists = MappingProxyType(
        {
            "disc": _goals_in_disc,
            "csro": lambda count: 2 * _unit(_even_angles(count)),
            "ldm": with_test_tasks(_goals_near_and_far, 1.75 * _unit(_even_angles(4))),
        }
    )
    held_out = MappingProxyType({"ldm": 4})

    def __init__(self, horizon: int = 200, observe_contacts: bool = True) -> None:
        super().__init__(horizon)
        self.observation_size = 113 if observe_contacts else 29

    def _observe(self) -> np.ndarray:
        return np.concatenate([self._qpos, self._qvel, self._contacts.clip(-1, 1)], axis=1)[:, : self.observation_size]

    def _recover(self, observation: np.ndarray) -> tuple[np.ndarray, bool]:
        return observation[:, :29], True

    def _reward(self, velocity: np.ndarray, control: np.ndarray) -> np.ndarray:
        return -abs(self._locate() - self._tasks).sum(axis=1) - self._costs(control, 0.1)

    def measures(self, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
        last = episodes["mask"].sum(dim=1)[:, None, None] - 1
        end = episodes["next_observation"][..., :2].take_along_dim(last, dim=1)[:, 0]
        return {"distance": end.norm(dim=-1), "goal_distance": (end - tasks).norm(dim=-1)}

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        return self.as_tasks(circle(1.25 * float(trained.norm(dim=1).max())))

    def _targets(self, tasks: Tensor, reach: Tensor) -> Tensor:
        return tasks


class HumanoidDir(_Roaming):
    """Run in the task's direction, an angle in radians, without falling.

    Args:
        horizon: Steps per episode.
    """

    name = "humanoid-dir"
    file, fields, start_noise = "humanoid.xml", ("cinert", "cvel", "qfrc_actuator", "xipos"), 0.01
    observation_size, action_size = 376, 17
    terminates = True
    task_lists = MappingProxyType({"csro": _even_angles})

    def _observe(self) -> np.ndarray:
        batch = self._batch
        parts = [self._qpos[:, 2:], self._qvel, batch.cinert, batch.cvel, batch.qfrc_actuator, self._contacts]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)

    def _locate(self) -> np.ndarray:
        return np.average(self._batch.xipos[..., :2], axis=1, weights=self.model.body_mass)

    def _fallen(self) -> np.ndarray:
        return (self._qpos[:, 2] < 1) | (self._qpos[:, 2] > 2)

    def _reward(self, velocity: np.ndarray, control: np.ndarray) -> np.ndarray:
        impact = (5e-7 * np.square(self._contacts).sum(axis=1)).clip(max=10)
        return 1.25 * self._progress(velocity) + 5 - 0.1 * np.square(control).sum(axis=1) - impact
