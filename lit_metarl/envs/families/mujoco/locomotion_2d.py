"""MuJoCo robots that run along a line: the cheetah, the walker and the hopper.

Shapes: N tasks, P task parameters, S observation size, A action size, T steps.
"""

from __future__ import annotations

from abc import abstractmethod
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.tasks import TaskList
from lit_metarl.envs.families.mujoco.simulator import Simulator
from lit_metarl.envs.families.task_lists import AUTHORS_SEED, BEYOND, fixed, uniform, with_test_tasks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LDM_TEST_SPEEDS = [[0.75], [1.25], [1.75], [2.25], [2.75]]
#: What a task multiplies, in the order of its entries: a field's entry by this base to the power of the task's.
_BODY_PARAMETERS = {"body_mass": 1.5, "body_inertia": 1.5, "dof_damping": 1.3, "geom_friction": 1.5}
_FASTEST_OBSERVED = 10
_CONTROL_COST = 0.05


def _slow_and_fast(count: int) -> np.ndarray:
    spread = np.linspace(0, 1, count)[:, None]
    return np.where(spread <= 0.5, spread, spread + 2.5)


def _bodies(size: int) -> dict[str, TaskList]:
    return {"csro": uniform(1234, -3, 3, size), "gentle": uniform(AUTHORS_SEED, -3, 3, size)}


class _Planar(Simulator):
    def _locate(self) -> np.ndarray:
        return self._qpos[:, :1] * [1, 0]

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        for velocity, mask, colour in zip(episodes["velocity"], episodes["mask"], colours, strict=True):
            axes.plot(velocity[mask, 0], color=colour, linewidth=1)
        axes.set(xlabel="step", ylabel="speed, m/s")


class _Cheetah(_Planar):
    file, frame_skip, fields = "half_cheetah.xml", 5, ("xpos",)
    observation_size, action_size, task_size = 20, 6, 1
    start_noise, gaussian_start = 0.1, True

    def _observe(self) -> np.ndarray:
        return np.concatenate([self._qpos[:, 1:], self._qvel, self._batch.xpos[:, 1]], axis=1)

    def _recover(self, observation: np.ndarray) -> tuple[np.ndarray, bool]:
        # The torso is seen where it was before the last substep.
        x = observation[:, 17] + self.model.opt.timestep * observation[:, 8]
        return np.column_stack([x, observation[:, :17]]), True

    @abstractmethod
    def _earned(self, tasks: Any, speed: Any) -> Any:
        """The reward before the cost of control, in NumPy or torch."""

    def _reward(self, velocity: np.ndarray, control: np.ndarray) -> np.ndarray:
        return self._earned(self._tasks[:, 0], velocity[:, 0]) - _CONTROL_COST * np.square(control).sum(axis=1)

    def reward_of(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        # As in `_recover`. A start is seen where it is, so its step is off by a fifth of its speed, about 0.02.
        moved = logged["next_observation"] - logged["observation"]
        speed = (moved[..., 17] + self.model.opt.timestep * moved[..., 8]) / self.step_seconds
        return self._earned(tasks, speed) - _CONTROL_COST * logged["action"].clamp(-1, 1).square().sum(dim=-1)


class CheetahVel(_Cheetah):
    """Run at the task's speed.

    Args:
        horizon: Steps per episode.
    """

    name = "cheetah-vel"
    task_lists = MappingProxyType(
        {
            "focal": uniform(AUTHORS_SEED, 0, 3),
            "gentle": uniform(AUTHORS_SEED, 0, 6),
            "csro": lambda count: np.linspace(1, 3, count)[:, None],
            "ldm": with_test_tasks(_slow_and_fast, _LDM_TEST_SPEEDS),
        }
    )
    held_out = MappingProxyType({"ldm": len(_LDM_TEST_SPEEDS)})

    def _earned(self, tasks: Any, speed: Any) -> Any:
        return -abs(speed - tasks)

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        return self.as_tasks(float(trained.max()) + np.linspace(0.1, 1, BEYOND))

    def measures(self, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
        errors, mask = (episodes["velocity"][..., 0] - tasks).abs(), episodes["mask"]
        return super().measures(tasks, episodes) | {"speed_error": errors.where(mask, 0).sum(dim=1) / mask.sum(dim=1)}

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        super().draw(axes, tasks, episodes, colours)
        axes.hlines(tasks[:, 0].numpy(), 0, self.horizon, colors=colours.tolist(), linestyles=":")


class CheetahDir(_Cheetah):
    """Run as fast as possible, backward (-1) or forward (1). Both tasks are trained on and scored.

    Args:
        horizon: Steps per episode.
    """

    name = "cheetah-dir"
    task_lists = MappingProxyType({"focal": fixed([[-1], [1]])})
    held_out = MappingProxyType({"focal": 0})

    def _earned(self, tasks: Any, speed: Any) -> Any:
        return tasks * speed

    def _headings(self, tasks: Tensor) -> Tensor:
        return tasks * super()._headings(tasks)


class _RandomBody(_Planar):
    frame_skip, timestep, start_noise = 4, 0.004, 0.005
    terminates = True

    def _adapt_bodies(self, chosen: np.ndarray) -> None:
        exponents = self._tasks[chosen]
        for field, base in _BODY_PARAMETERS.items():
            nominal = getattr(self.model, field)
            own, exponents = np.split(exponents, [nominal.size], axis=1)
            self._batch.expand(field)[chosen] = nominal * base ** own.reshape(-1, *nominal.shape)
        self._batch.set_const(chosen)

    def tasks_beyond(self, trained: Tensor) -> Tensor:
        drawn = uniform(0, -0.5, 0.5, self.task_size)(BEYOND)
        return self.as_tasks(drawn + 3 * np.sign(drawn))

    def _observe(self) -> np.ndarray:
        return np.concatenate([self._qpos[:, 1:], self._qvel.clip(-_FASTEST_OBSERVED, _FASTEST_OBSERVED)], axis=1)

    def _recover(self, observation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unclipped = (abs(observation[:, self.model.nq - 1 :]) < 0.999 * _FASTEST_OBSERVED).all(axis=1)
        return np.pad(observation, [(0, 0), (1, 0)]), np.asarray(unclipped)

    def _reward(self, velocity: np.ndarray, control: np.ndarray) -> np.ndarray:
        return velocity[:, 0] + 1 - 0.001 * np.square(control).sum(axis=1)


class WalkerParams(_RandomBody):
    """Walk forward without falling, in a body whose masses, inertias, damping and friction are the task.

    Args:
        horizon: Steps per episode.
    """

    # This file has the original's feet, of which the right one is the more slippery.
    name, file = "walker-params", "walker2d.xml"
    observation_size, action_size, task_size = 17, 6, 65
    task_lists = _bodies(task_size)

    def _fallen(self) -> np.ndarray:
        height, pitch = self._qpos[:, 1:3].T
        return ~((height > 0.8) & (height < 2) & (abs(pitch) < 1))


class HopperParams(_RandomBody):
    """Hop forward without falling, in a body whose masses, inertias, damping and friction are the task.

    Args:
        horizon: Steps per episode.
    """

    name, file = "hopper-params", "hopper.xml"
    observation_size, action_size, task_size = 11, 3, 41
    task_lists = _bodies(task_size)

    def _fallen(self) -> np.ndarray:
        height, pitch = self._qpos[:, 1:3].T
        calm = (abs(np.concatenate([self._qpos[:, 2:], self._qvel], axis=1)) < 100).all(axis=1)
        return ~(calm & (height > 0.7) & (abs(pitch) < 0.2))
