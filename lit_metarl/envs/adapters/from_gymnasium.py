"""Any Gymnasium environment as a family, with one instance for each entry of the batch.

An episode is a function of its task, a seed and the actions. So a checkpoint stores those and no object,
and resuming replays them. Shapes: N tasks, P task parameters, S observation size, A action size.
"""

import inspect
import sys
import warnings
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import Any, Self

import gymnasium
import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError, TrainingDiverged
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.process.closing import opened
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import (
    are_bytes,
    as_bytes,
    check_observation_size,
    flat_size,
    flatten,
    images_in,
    observation_outline,
    outline,
)
from lit_metarl.envs.adapters import spaces, vetting
from lit_metarl.envs.adapters.calling import build, calling, find_factory, name_of, seed_globally, start_episode
from lit_metarl.envs.adapters.gymnasium_tasks import Sampler, list_tasks
from lit_metarl.envs.adapters.termination import Rule, never, rule_of
from lit_metarl.envs.families.mujoco.camera import Camera
from lit_metarl.envs.families.mujoco.simulator import host, keep_no_log_file

_SUCCESS = ("success", "is_success")


def _mujoco_data(env: gymnasium.Env) -> Any:
    data = getattr(env.unwrapped, "data", None)
    return data if isinstance(data, getattr(sys.modules.get("mujoco"), "MjData", ())) else None


def _succeeded(info: Mapping[str, Any]) -> bool:
    """Python takes NaN for true."""
    return any(np.all(np.asarray(info[key], dtype=float) > 0) for key in _SUCCESS if key in info)


def _close_each(instances: list[gymnasium.Env | None]) -> None:
    """All of them, even if one raises."""
    with ExitStack() as stack:
        for env in instances:
            if env is not None:
                stack.callback(env.close)
        instances[:] = [None] * len(instances)


def _is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


def _termination_rule(path: str) -> Rule:
    try:
        return never if path == "never" else resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"termination {path} cannot be imported ({error}). Check its spelling and PYTHONPATH."
        ) from None


class GymnasiumFamily(TaskFamily):
    """A family of Gymnasium environments. A task is a number, a list of numbers, or a dict of those.

    Give one of `tasks`, `task_bounds` and `task_sampler`, or none for a single task. A task reaches the
    environment through `task_setter`. Without one, it is a dict of constructor arguments.

    Args:
        env: A registered id, or a class or a function that builds one, or the import path of that.
        arguments: For its constructor, in every task. Each instance gets a copy.
        tasks: The tasks themselves.
        task_bounds: The lowest and the highest task. Each number is drawn uniformly between them.
        task_sampler: The name of a method that returns a task, or given a count, a list of them.
        task_setter: The name of a method that takes a task. It is called before each reset.
        horizon: Steps per episode. By default the id's time limit.
        has_success: Log `success` or `is_success` from `info`. By default, if an episode of random actions has it.
        termination: For MBPO: `never`, or the import path of a function from (N, S) next observations to whether
            each terminates. Gymnasium's own MuJoCo tasks have theirs.
        check_tasks: Refuse an environment that behaves alike in all tasks under random actions.
        detect_images: Take the observation's large arrays for images. Otherwise all its entries count as a vector.
    """

    terminates = True
    task_count = 50

    def __init__(
        self,
        env: str | Callable[..., Any],
        *,
        arguments: dict[str, Any] | None = None,
        tasks: list[Any] | None = None,
        task_bounds: list[Any] | None = None,
        task_sampler: str | None = None,
        task_setter: str | None = None,
        horizon: int | None = None,
        has_success: bool | None = None,
        termination: str | None = None,
        check_tasks: bool = True,
        detect_images: bool = True,
    ) -> None:
        if isinstance(env, partial) and not env.args:
            arguments, env = env.keywords | (arguments or {}), env.func
        self._given, self.name, self.check_tasks = env, name_of(env), check_tasks
        if "env" in self.settings:  # A subclass may fix it.
            self.settings |= {"env": self.name} | ({"arguments": arguments} if "arguments" in self.settings else {})
        self._arguments, self._setter, self._sampler = arguments or {}, task_setter, task_sampler
        self._instances: list[gymnasium.Env | None] = [None]
        self._camera: Camera | None = None
        opened.add(self)
        weakref.finalize(self, _close_each, self._instances)
        if [tasks, task_bounds, task_sampler].count(None) < 2:
            raise InputError(f"{self.name}: has several of tasks, task_bounds and task_sampler. Keep one.")
        with calling(name := self.name):
            self._factory = find_factory(env, horizon)
            sampler = None if task_sampler is None else Sampler(task_sampler, self._sample)
            self._layout, self.task_size, own = list_tasks(name, tasks, task_bounds, sampler, task_setter is not None)
            self.task_lists = {"own": own}
            self._tasks = self.task_list(count=1).numpy()
            first = self._instances[0] = self._with_task(None, self._tasks[0])
            horizon = horizon or getattr(first.spec, "max_episode_steps", None)
            if horizon is None:
                raise InputError(f"{name}: has no time limit. Set horizon.")
            super().__init__(horizon)
            vetting.check_wrappers(name, first)
            observed = observation_outline(name, first.observation_space)
            self.observation_size, self.images = flat_size(observed), images_in(observed) if detect_images else ()
            check_observation_size(name, self.observation_size, self.images)
            self.action_size, choices = spaces.action_size(name, first.action_space)
            self.discrete, self.choices = bool(choices), choices if len(choices) > 1 else None
            self.own_spaces, self.own_action_bounds = self._spaces_of(first)
            self._rule = _termination_rule(termination) if termination else rule_of(first, self._arguments)
            infos = self._random_infos(first)
            reported = any(key in info for info in infos for key in _SUCCESS)
            self.has_success = reported if has_success is None else has_success
            self.info_names = tuple(
                key
                for key in infos[0]
                if isinstance(key, str) and key not in _SUCCESS and all(_is_number(info.get(key)) for info in infos)
            )
            self._may_diverge = _mujoco_data(first) is not None
            self.step_seconds = 1 / (first.metadata.get("render_fps") or 1 / self.step_seconds)

    @staticmethod
    def _spaces_of(env: gymnasium.Env) -> tuple[dict[str, Any], list[list[float]] | None]:
        outlines = {
            "observation": outline(env.observation_space),
            "action": spaces.action_outline(env.action_space),
        }
        return outlines, spaces.unusual_bounds(env.action_space)

    def builder(self) -> Callable[[], Self]:
        """A lambda has no path to be imported by, so it is passed on itself."""
        given: dict[str, Any] = {"env": self._given} if "env" in self.settings else {}
        return partial(type(self), **self.settings | given)

    def vet(self, tasks: Tensor) -> None:
        with calling(self.name):
            vetting.check_instances(self.name, self._with_task, host(tasks), self.horizon)

    # Tasks

    def _sample(self, count: int) -> list[Any]:
        with calling(self.name), closing(self._make({})) as env:
            env.unwrapped.np_random = np.random.default_rng(0)  # A reset might need a task.
            sampler = env.get_wrapper_attr(str(self._sampler))
            seed_globally(0)  # After the constructor, which may have seeded it too.
            needs_count = any(part.default is part.empty for part in inspect.signature(sampler).parameters.values())
            return list(sampler(count)) if needs_count else [sampler() for _ in range(count)]

    def _make(self, task: Mapping[str, Any]) -> gymnasium.Env:
        env = build(self.name, self._factory, self._arguments | dict(task))
        if _mujoco_data(env) is not None:
            keep_no_log_file()
        return env

    def _with_task(self, env: gymnasium.Env | None, vector: np.ndarray) -> gymnasium.Env:
        task = {} if self._layout is None else self._layout.task(vector)
        if env is not None and self._setter is None:
            return env
        with ExitStack() as unless_it_works:
            if env is None:
                env = unless_it_works.enter_context(closing(self._make({} if self._setter else task)))
            if self._setter is not None:
                seed_globally(0)
                env.get_wrapper_attr(self._setter)(task)
            if self.own_spaces is not None and self._spaces_of(env) != (self.own_spaces, self.own_action_bounds):
                raise InputError(
                    f"{self.name}: has other spaces or action bounds in the task {task} than in the first. "
                    "An agent is never told its task, so they must be the same in all."
                )
            unless_it_works.pop_all()
        return env

    def _random_infos(self, env: gymnasium.Env) -> list[dict[str, Any]]:
        """Of a whole episode, since some tell of success only at its end."""
        start_episode(env, 0)
        env.action_space.seed(0)
        infos, ended = [], False
        while not ended:
            *_, terminated, truncated, info = env.step(env.action_space.sample())
            infos.append(info)
            ended = terminated or truncated or len(infos) == self.horizon
        return infos

    def ends(self, observation: Tensor) -> Tensor | None:
        if self._rule is None:
            return None
        with calling(self.name):
            flags = torch.as_tensor(self._rule(observation), device=observation.device)
        if flags.shape != observation.shape[:1]:
            raise InputError(f"{self.name}: its termination gave the shape {tuple(flags.shape)}. It must be (N,).")
        return flags.bool()

    def measures(self, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
        mask = episodes["mask"]
        return {
            f"info_{name}": episodes["info"][..., index].where(mask, 0).sum(dim=1) / mask.sum(dim=1)
            for index, name in enumerate(self.info_names)
        }

    # Running

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        self._allocate(len(tasks))
        return self.restart(tasks, torch.ones(len(tasks), dtype=torch.bool), stream)

    def restart(self, tasks: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        self._begin(tasks, mask, stream.integers(torch.full([len(tasks)], 2**31), 1)[:, 0])
        return self._observed()

    def _observed(self) -> Tensor:
        return torch.tensor(self._observation).to(self._like.device, None if self.observes_bytes else self._like.dtype)

    def _allocate(self, count: int) -> None:
        spare = max(count - len(self._instances), 0)
        self._instances += [None] * spare
        self._tasks = np.pad(self._tasks, [(0, spare), (0, 0)])
        self._seeds, self._steps = np.zeros((2, count), dtype=np.int64)
        self._actions = np.zeros((count, self.horizon, self.action_size))
        self._observation = np.zeros((count, self.observation_size), np.uint8 if self.observes_bytes else np.float64)
        self._running = np.zeros(count, dtype=bool)

    def _begin(self, tasks: Tensor, mask: Tensor, seeds: Tensor) -> None:
        self._like, vectors = tasks, host(tasks)
        with calling(self.name):
            for index in mask.nonzero()[:, 0].tolist():
                env, seed = self._instances[index], int(seeds[index])
                if env is not None and self._setter is None and (vectors[index] != self._tasks[index]).any():
                    stale, env, self._instances[index] = env, None, None
                    stale.close()
                env = self._instances[index] = self._with_task(env, vectors[index])
                self._tasks[index], self._seeds[index], self._steps[index] = vectors[index], seed, 0
                self._actions[index], self._running[index] = 0, True
                self._see(index, start_episode(env, seed))

    def _see(self, index: int, observation: Any) -> None:
        assert self.own_spaces is not None
        vector = flatten(self.name, self.own_spaces["observation"], observation)
        if not all(are_bytes(vector[image.span]) for image in as_bytes(self.images)):
            raise InputError(f"{self.name}: returned an image that is not of bytes, as its space is. Make them agree.")
        self._observation[index] = vector

    def step(self, action: Tensor) -> TensorDict:
        if not action.isfinite().all():
            raise TrainingDiverged("An action turned NaN. Lower the learning rate, and resume or start again.")
        if self._instances[0] is None:  # It has been closed since the last step.
            self.restore(self._like, self.state)
        actions, results = host(action), np.zeros((len(action), 5 + len(self.info_names)))
        with calling(self.name):
            for index in np.flatnonzero(self._running).tolist():
                result = self._step(index, actions[index])
                results[index, : len(result)] = result
        usual, info = torch.from_numpy(results).to(self._like).tensor_split([5], dim=1)
        reward, *flags = usual.unbind(dim=1)
        outcome = {"next_observation": self._observed(), "reward": reward}
        wanted = {"terminated": True, "truncated": True, "success": self.has_success, "diverged": self._may_diverge}
        outcome |= {name: flag > 0 for name, flag in zip(wanted, flags, strict=True) if wanted[name]}
        return TensorDict(outcome | ({"info": info} if self.info_names else {}), [len(action)])

    def _step(self, index: int, action: np.ndarray) -> tuple[float, ...]:
        """The reward, the four flags that `step` names, and the values of `info`."""
        env, step = self._instances[index], self._steps[index]
        assert env is not None
        seed_globally(self._seeds[index] + step + 1)
        observation, paid, terminated, truncated, info = env.step(spaces.action(env.action_space, action))
        if (data := _mujoco_data(env)) is not None and data.warning.number.any():
            # MuJoCo has put the robot back at its start, which would look like a step.
            self._running[index], data.warning.number[:] = False, 0
            return 0, False, True, False, True
        if (reward := np.asarray(paid)).size != 1 or not np.isfinite(reward):
            raise InputError(f"{self.name}: returned the reward {reward}. It must be one finite number.")
        self._see(index, observation)
        self._actions[index, step], self._steps[index] = action, step + 1
        truncated = truncated or step + 1 >= self.horizon
        self._running[index] = not (terminated or truncated)
        success = _succeeded(info)
        if success and not self.has_success and self.settings["has_success"] is None:
            warnings.warn(f"{self.name} has now reported a success. To log those, set has_success.", stacklevel=1)
        return reward.item(), terminated, truncated, success, False, *(info.get(key, 0) for key in self.info_names)

    # Pictures

    def render(self) -> np.ndarray | None:
        env: Any = self._instances[0]
        if (data := _mujoco_data(env)) is not None:
            self._camera = self._camera or Camera(data.model)
            return self._camera.shoot(data.qpos)
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            return None
        with calling(self.name):
            env.unwrapped.render_mode = "rgb_array"
            return np.asarray(env.unwrapped.render())

    def close(self) -> None:
        camera, self._camera = self._camera, None
        if camera is not None:
            camera.close()
        with calling(self.name):
            _close_each(self._instances)

    # Saving

    @property
    def state(self) -> dict[str, Tensor]:  # type: ignore[override]
        # Floats go as their bits, so that no change of precision rounds them.
        parts = {"actions": self._actions, "observation": self._observation, "seeds": self._seeds, "steps": self._steps}
        return {
            name: torch.tensor(part.view(np.int64) if part.dtype == float else part) for name, part in parts.items()
        }

    def restore(self, tasks: Tensor, state: dict[str, Tensor]) -> bool:
        self._allocate(len(tasks))
        self._begin(tasks, torch.ones(len(tasks), dtype=torch.bool), state["seeds"])
        actions = state["actions"].numpy(force=True).view(np.float64)
        observation = state["observation"].numpy(force=True).view(self._observation.dtype)
        with calling(self.name):
            for index, steps in enumerate(state["steps"].tolist()):
                while self._running[index] and self._steps[index] < steps:
                    self._step(index, actions[index, self._steps[index]])
        return bool(self._running.all() and np.array_equal(self._observation, observation))
