"""What the MuJoCo families share: Gymnasium's model files, stepped as one batch on torch's number of threads.

The physics is float64 NumPy on the CPU, wherever the agent is. Shapes: N tasks, P task parameters,
S observation size, A action size, T steps.
"""

from __future__ import annotations

import functools
import warnings
from abc import abstractmethod
from importlib import import_module
from importlib.resources import files
from typing import ClassVar

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.envs.families.mujoco.camera import Camera
from lit_metarl.envs.families.mujoco.physics import has_batches, mujoco

# MuJoCo itself objects only at 1e10, which a simulation that blows up can take a whole step to reach.
_FASTEST = 1e3


def keep_no_log_file() -> None:
    """MuJoCo would copy every warning to MUJOCO_LOG.TXT in the working directory."""
    if has_batches():
        logging = mujoco.MjLogConfig.get()
        logging.logto_file = False
        logging.set()
    else:
        mujoco.set_mju_user_warning(warnings.warn)


@functools.cache
def compile_model(file: str, timestep: float | None) -> mujoco.MjModel:
    if not has_batches():
        raise InputError(
            f"This family needs MuJoCo 4.2, and {mujoco.mj_versionString()} is installed. Upgrade it with pip. "
            "Meta-World needs the older one, so keep that in a virtual environment of its own."
        )
    keep_no_log_file()
    usual, silent = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    silent.logto_console = False  # The cheetah's file has a deprecated attribute.
    silent.set()
    try:
        model = mujoco.MjModel.from_xml_path(str(files("gymnasium") / "envs" / "mujoco" / "assets" / file))
    finally:
        usual.set()
    model.opt.timestep = timestep or model.opt.timestep
    return model


def host(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True).astype(np.float64)


class Simulator(TaskFamily):
    """A robot writes what it observes, where it is, when it has fallen and what it is paid.

    Steps also give the robot's (N, 2) `velocity` over the ground.

    Args:
        horizon: Steps per episode.
    """

    threaded = True
    file: ClassVar[str]
    frame_skip: ClassVar[int]
    #: Replaces the file's.
    timestep: ClassVar[float | None] = None
    #: The half width of the uniform noise on a start's positions and velocities.
    start_noise: ClassVar[float]
    #: Whether the velocities' noise is Gaussian instead, with that spread.
    gaussian_start: ClassVar[bool] = False
    #: The computed fields that it reads, beyond the state.
    fields: ClassVar[tuple[str, ...]] = ()
    feels_contacts: ClassVar[bool] = False

    def __init__(self, horizon: int = 200) -> None:
        super().__init__(horizon)
        self.model = compile_model(self.file, self.timestep)
        self.step_seconds = self.model.opt.timestep * self.frame_skip
        self._tasks = np.zeros((0, self.task_size))
        self._camera: Camera | None = None

    # What a robot writes

    @abstractmethod
    def _observe(self) -> np.ndarray:
        """(N, S)."""

    @abstractmethod
    def _locate(self) -> np.ndarray:
        """(N, 2): the point whose motion counts."""

    @abstractmethod
    def _reward(self, velocity: np.ndarray, control: np.ndarray) -> np.ndarray:
        """(N, 2) and (N, A) -> (N,)."""

    @abstractmethod
    def _recover(self, observation: np.ndarray) -> tuple[np.ndarray, np.ndarray | bool]:
        """(N, S) -> the positions and velocities side by side, and whether the observation holds them whole."""

    def _fallen(self) -> np.ndarray:
        return np.zeros(len(self._tasks), dtype=bool)

    def _adapt_bodies(self, chosen: np.ndarray) -> None:
        """Change the model to fit the tasks where the (N,) `chosen` is true."""

    # Starting

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        self._allocate(len(tasks))
        return self.restart(tasks, torch.ones(len(tasks), dtype=torch.bool), stream)

    def restart(self, tasks: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        positions, velocities = (torch.empty(len(tasks), size) for size in (self.model.nq, self.model.nv))
        positions = 2 * stream.uniform(positions) - 1
        velocities = stream.normal(velocities) if self.gaussian_start else 2 * stream.uniform(velocities) - 1
        start = self.start_noise * host(torch.cat([positions, velocities], dim=1))
        start[:, : self.model.nq] += self.model.qpos0
        self._begin(tasks, mask.numpy(force=True), start)
        return self._tensor(self._observation)

    def place(self, tasks: Tensor, observation: Tensor) -> Tensor:
        self._allocate(len(tasks))
        start, whole = self._recover(host(observation))
        self._begin(tasks, np.ones(len(tasks), dtype=bool), start)
        return torch.as_tensor(whole, device=tasks.device).expand(len(tasks))

    def _allocate(self, count: int) -> None:
        if count == len(self._tasks):
            return
        threads = min(torch.get_num_threads(), count)
        self._batch = import_module("mujoco.batch").Batch(self.model, count, threads, persistent=self.feels_contacts)
        for name in self.fields:
            self._batch.bind(name)
        self._qpos, self._qvel, self._control = map(self._batch.bind, ("qpos", "qvel", "ctrl"))
        self._scratch, self._contacts = mujoco.MjData(self.model), np.zeros((count, self.model.nbody * 6))
        self._tasks, self._steps = np.zeros((count, self.task_size)), np.zeros(count, dtype=np.int64)
        self._observation, self._location = np.zeros((count, self.observation_size)), np.zeros((count, 2))
        self._running = np.zeros(count, dtype=bool)

    def _begin(self, tasks: Tensor, chosen: np.ndarray, start: np.ndarray) -> None:
        self._like = tasks
        self._tasks[chosen] = host(tasks)[chosen]
        self._adapt_bodies(chosen)
        self._batch.reset(chosen, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        self._qpos[chosen], self._qvel[chosen] = np.split(start[chosen], [self.model.nq], axis=1)
        self._batch.forward(chosen)
        self._contacts[chosen], self._steps[chosen], self._running[chosen] = 0, 0, True
        self._observation[chosen], self._location[chosen] = self._observe()[chosen], self._locate()[chosen]

    # Stepping

    def step(self, action: Tensor) -> TensorDict:
        batch, running = self._batch, self._running
        control = self._control[:] = host(action).clip(-1, 1) * self.model.actuator_ctrlrange[:, 1]
        batch.warning[:] = 0
        batch.step(running, self.frame_skip)
        if self.feels_contacts:
            self._feel_contacts(running)
        # After a warning MuJoCo has put the robot back at its start, which would look like a step.
        sound = running & (abs(self._qvel).max(axis=1) < _FASTEST) & ~batch.warning.any(axis=(1, 2))
        diverged, location, observation = running & ~sound, self._locate(), self._observe()
        with np.errstate(all="ignore"):
            velocity = (location - self._location) / self.step_seconds
            reward = self._reward(velocity, control)
        if not sound.all():
            void = ~sound
            velocity[void], reward[void], observation[void] = 0, 0, self._observation[void]
        self._observation, self._location, self._steps = observation, location, self._steps + 1
        terminated, truncated = sound & self._fallen(), diverged | (self._steps >= self.horizon)
        self._running = running & ~(terminated | truncated)
        # Converted in NumPy, whose calls cost less than torch's.
        precision = np.float64 if self._like.dtype == torch.float64 else np.float32
        numbers = {"next_observation": observation, "reward": reward, "velocity": velocity}
        outcome = {name: values.astype(precision) for name, values in numbers.items()}
        outcome |= {"terminated": terminated, "truncated": truncated, "diverged": diverged}
        step = TensorDict({name: torch.from_numpy(values) for name, values in outcome.items()}, batch_size=sound.shape)
        return step if self._like.is_cpu else step.to(self._like.device).clear_device_()

    def _feel_contacts(self, running: np.ndarray) -> None:
        """A batch cannot compute `cfrc_ext` after a step as Gymnasium does, so each robot's data is visited."""
        for index in np.flatnonzero(running):
            mujoco.mj_rnePostConstraint(self.model, self._batch.get_data(index, self._scratch))
            self._contacts[index] = self._scratch.cfrc_ext.ravel()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._like, copy=True)

    # Saving

    def _state_arrays(self) -> dict[str, np.ndarray]:
        """The float64 ones as their bits, so that no change of precision rounds them."""
        arrays = {"physics": self._batch.state, "observation": self._observation, "location": self._location}
        arrays = {name: values.view(np.int64) for name, values in arrays.items()}
        return arrays | {"steps": self._steps, "running": self._running}

    @property
    def state(self) -> dict[str, Tensor]:
        return {name: torch.tensor(values) for name, values in self._state_arrays().items()}

    @state.setter
    def state(self, state: dict[str, Tensor]) -> None:
        for name, values in self._state_arrays().items():
            values[:] = state[name].numpy(force=True)

    # Behaviour

    def measures(self, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
        moved = episodes["velocity"].where(episodes["mask"][..., None], 0).sum(dim=1) * self.step_seconds
        distance = (moved * self._headings(tasks)).sum(dim=-1)
        return {"distance": distance, "speed": distance / (episodes["mask"].sum(dim=1) * self.step_seconds)}

    def render(self) -> np.ndarray:
        self._camera = self._camera or Camera(self.model)
        return self._camera.shoot(self._qpos[0])

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()
            self._camera = None

    def _headings(self, tasks: Tensor) -> Tensor:
        """(N, 2): the direction along which speed and distance are measured."""
        return tasks.new_tensor([1.0, 0.0]).expand(len(tasks), -1)
