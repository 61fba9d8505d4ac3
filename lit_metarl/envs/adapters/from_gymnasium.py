"""Any Gymnasium environment as a family, with one instance for each entry of the batch.

An episode is a function of its task, a seed and the actions. So a checkpoint stores those and no object,
and resuming replays them. Shapes: N tasks, P task parameters, S observation size, A action size.
"""

import inspect
import math
import warnings
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import Any, Self

import gymnasium
import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.batches import batch_of
from lit_metarl.core.errors import InputError, TrainingDiverged, listing, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.process.closing import opened
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import (
    are_bytes,
    as_bytes,
    check_observation_size,
    flat_size,
    images_in,
    observation_outline,
)
from lit_metarl.envs.adapters import spaces, vetting
from lit_metarl.envs.adapters.calling import calling, find_factory, name_of
from lit_metarl.envs.adapters.generators import GlobalWatch, seed_globally, start_episode
from lit_metarl.envs.adapters.gymnasium_tasks import Sampler, list_tasks
from lit_metarl.envs.adapters.instances import SUCCESS, Instances, Maker, mujoco_data, spaces_of
from lit_metarl.envs.adapters.processes import Processes
from lit_metarl.envs.adapters.termination import Rule, never, rule_of
from lit_metarl.envs.families.mujoco.simulator import host

_MOST_WORKERS = 1024


def _is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


def _termination_rule(path: str) -> Rule:
    try:
        return never if path == "never" else resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"termination {path} cannot be imported ({error}). Check its spelling and PYTHONPATH."
        ) from None


def _sample(maker: Maker, method: str, count: int) -> list[Any]:
    with calling(maker.name), closing(maker.make({})) as env:
        env.unwrapped.np_random = np.random.default_rng(0)  # A reset might need a task.
        sampler = env.get_wrapper_attr(method)
        seed_globally(0)  # After the constructor, which may have seeded it too.
        needs_count = any(part.default is part.empty for part in inspect.signature(sampler).parameters.values())
        return list(sampler(count)) if needs_count else [sampler() for _ in range(count)]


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
        workers: Processes that share the instances. With 1 they run in this one. Results are the same with any number.
        worker_timeout: Seconds after which a worker that has not finished its share of a step is taken to hang.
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
        workers: int = 1,
        worker_timeout: float = 120.0,
    ) -> None:
        require_range(1, _MOST_WORKERS, workers=workers)
        require_range(0.01, 1e6, worker_timeout=worker_timeout)
        if isinstance(env, partial) and not env.args:
            arguments, env = env.keywords | (arguments or {}), env.func
        self._given, self.name, self.check_tasks = env, name_of(env), check_tasks
        if "env" in self.settings:  # A subclass may fix it.
            self.settings |= {"env": self.name} | ({"arguments": arguments} if "arguments" in self.settings else {})
        if [tasks, task_bounds, task_sampler].count(None) < 2:
            raise InputError(f"{self.name}: has several of tasks, task_bounds and task_sampler. Keep one.")
        with calling(name := self.name):
            self._maker = maker = Maker(name, find_factory(env, horizon), arguments or {}, task_setter)
            sampler = None if task_sampler is None else Sampler(task_sampler, partial(_sample, maker, task_sampler))
            maker.layout, self.task_size, own = list_tasks(name, tasks, task_bounds, sampler, task_setter is not None)
            self.task_lists = {"own": own}
            with closing(maker.with_task(None, self.task_list(count=1).numpy()[0])) as first:
                horizon = horizon or getattr(first.spec, "max_episode_steps", None)
                if horizon is None:
                    raise InputError(f"{name}: has no time limit. Set horizon.")
                super().__init__(horizon)
                self._read_spaces(first, detect_images)
                self._try_out(first, has_success)
                self._rule = _termination_rule(termination) if termination else rule_of(first, maker.arguments)
                local = partial(
                    Instances, maker, first.action_space, self.info_names, horizon=horizon, mujoco=self._may_diverge
                )
        self._instances = local() if workers == 1 else Processes(name, local, workers, worker_timeout)
        self._closed = True
        opened.add(self)
        weakref.finalize(self, self._instances.close)

    def _read_spaces(self, env: gymnasium.Env, detect_images: bool) -> None:
        vetting.check_wrappers(self.name, env)
        observed = observation_outline(self.name, env.observation_space)
        self.observation_size, self.images = flat_size(observed), images_in(observed) if detect_images else ()
        check_observation_size(self.name, self.observation_size, self.images)
        self.action_size, choices = spaces.action_size(self.name, env.action_space)
        self.discrete, self.choices = bool(choices), choices if len(choices) > 1 else None
        self.own_spaces, self.own_action_bounds = self._maker.spaces = spaces_of(env)
        self._observation_type = np.uint8 if self.observes_bytes else np.float64

    def _try_out(self, env: gymnasium.Env, has_success: bool | None) -> None:
        """For a whole episode of random actions, since some tell of success only at its end."""
        start_episode(env, 0)
        env.action_space.seed(0)
        infos, ended, watch = [], False, GlobalWatch()
        while not ended:
            *_, terminated, truncated, info = env.step(env.action_space.sample())
            infos.append(info)
            ended = terminated or truncated or len(infos) == self.horizon
        # Seeding those before each step takes time, so it is kept for environments that need it.
        self._draws_globally, self._may_diverge = watch.drawn(), mujoco_data(env) is not None
        reported = any(key in info for info in infos for key in SUCCESS)
        self.has_success = reported if has_success is None else has_success
        self._told_of_success = has_success is not None
        self.info_names = tuple(
            key
            for key in infos[0]
            if isinstance(key, str) and key not in SUCCESS and all(_is_number(info.get(key)) for info in infos)
        )
        self.step_seconds = 1 / (env.metadata.get("render_fps") or 1 / self.step_seconds)

    def builder(self) -> Callable[[], Self]:
        """A lambda has no path to be imported by, so it is passed on itself."""
        given: dict[str, Any] = {"env": self._given} if "env" in self.settings else {}
        return partial(type(self), **self.settings | given)

    def as_tasks(self, parameters: Any) -> Tensor:
        """A task may also be a dict, if its own are."""
        layout = self._maker.layout
        if layout is not None and isinstance(layout.example, Mapping):
            for task in (
                task for task in parameters if isinstance(task, Mapping) and task.keys() != layout.example.keys()
            ):
                raise InputError(f"{self.name}: a task is {task}. Give each the keys {listing(layout.example)}.")
            parameters = [layout.vectors([task])[0] if isinstance(task, Mapping) else task for task in parameters]
        return super().as_tasks(parameters)

    def vet(self, tasks: Tensor) -> None:
        with calling(self.name):
            vetting.check_instances(self.name, self._maker.with_task, host(tasks), self.horizon)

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
        self._allocate(tasks)
        return self.restart(tasks, torch.ones(len(tasks), dtype=torch.bool), stream)

    def restart(self, tasks: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        seeds, chosen = (
            stream.integers(torch.full([len(tasks)], 2**31), 1)[:, 0],
            np.flatnonzero(mask.numpy(force=True)),
        )
        self._tasks[chosen], self._seeds[chosen] = host(tasks)[chosen], seeds.numpy()[chosen]
        self._begin(chosen)
        return self._observed()

    def _allocate(self, tasks: Tensor) -> None:
        count, self._like = len(tasks), tasks
        self._floats = np.float64 if tasks.dtype == torch.float64 else np.float32
        self._tasks, self._actions = (
            np.zeros((count, self.task_size)),
            np.zeros((count, self.horizon, self.action_size)),
        )
        self._seeds, self._steps = np.zeros((2, count), dtype=np.int64)
        self._observation = np.zeros((count, self.observation_size), self._observation_type)
        self._running, self._closed = np.zeros(count, dtype=bool), False

    def _begin(self, chosen: np.ndarray) -> None:
        self._steps[chosen], self._actions[chosen], self._running[chosen] = 0, 0, True
        if len(chosen):
            self._see(chosen, self._instances.begin(chosen, self._tasks[chosen], self._seeds[chosen]))

    def _see(self, chosen: np.ndarray, observations: np.ndarray) -> None:
        if self.images and not all(are_bytes(observations[:, image.span]) for image in as_bytes(self.images)):
            raise InputError(f"{self.name}: returned an image that is not of bytes, as its space is. Make them agree.")
        self._observation[chosen] = observations

    def _observed(self) -> Tensor:
        return self._tensor(self._observation.astype(np.uint8 if self._observation_type is np.uint8 else self._floats))

    def _tensor(self, values: np.ndarray) -> Tensor:
        """On the tasks' device. `step` makes several, and for so few numbers each call of torch's counts."""
        return torch.from_numpy(values) if self._like.is_cpu else torch.from_numpy(values).to(self._like.device)

    def step(self, action: Tensor) -> TensorDict:
        if not math.isfinite((actions := host(action)).sum()):
            raise TrainingDiverged("An action turned NaN. Lower the learning rate, and resume or start again.")
        if self._closed:
            self.restore(self._like, self.state)
        if len(chosen := self._running.nonzero()[0]) == len(actions):
            numbers = self._step(chosen, actions)
        else:
            numbers = np.zeros((len(actions), 5 + len(self.info_names)))
            if len(chosen):
                numbers[chosen] = self._step(chosen, actions[chosen])
        flags = np.ascontiguousarray(numbers[:, 1:5].T, dtype=bool)
        outcome = {"reward": numbers[:, 0].astype(self._floats), "terminated": flags[0], "truncated": flags[1]}
        if self.has_success:
            outcome["success"] = flags[2]
        elif not self._told_of_success and np.count_nonzero(flags[2]):
            warnings.warn(f"{self.name} has now reported a success. To log those, set has_success.", stacklevel=1)
        if self._may_diverge:
            outcome["diverged"] = flags[3]
        if self.info_names:
            outcome["info"] = numbers[:, 5:].astype(self._floats)
        tensors = {name: self._tensor(values) for name, values in outcome.items()}
        return batch_of({"next_observation": self._observed()} | tensors, (len(actions),))

    def _step(self, chosen: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The `numbers` of the `Steps` that the chosen instances take."""
        steps = self._steps[chosen]
        after = steps + 1
        taken = self._instances.step(chosen, actions, self._seeds[chosen] + after if self._draws_globally else None)
        if taken is None:  # It draws only now and then. With seeds, the earlier steps come out as they did.
            self._draws_globally = True
            self._replay(chosen, steps, self._actions.copy())
            return self._step(chosen, actions)
        observations, numbers = taken
        numbers[:, 2][after >= self.horizon] = True
        self._running[chosen] = numbers[:, 1] + numbers[:, 2] == 0
        if self._may_diverge:
            sound = numbers[:, 4] == 0
            chosen, steps, after, actions, observations = (
                part[sound] for part in (chosen, steps, after, actions, observations)
            )
        self._see(chosen, observations)
        self._actions[chosen, steps], self._steps[chosen] = actions, after
        return numbers

    def _replay(self, chosen: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> None:
        """Begin those instances' episodes anew, and take so many of the (N, horizon, A) actions in each."""
        self._begin(chosen)
        for step in range(steps.max(initial=0)):
            if len(behind := chosen[self._running[chosen] & (steps > step)]):
                self._step(behind, actions[behind, step])

    def render(self) -> np.ndarray | None:
        return self._instances.picture()

    def close(self) -> None:
        self._closed = True
        self._instances.close()

    # Saving

    @property
    def state(self) -> dict[str, Tensor]:  # type: ignore[override]
        # Floats go as their bits, so that no change of precision rounds them.
        parts = {"actions": self._actions, "observation": self._observation, "seeds": self._seeds, "steps": self._steps}
        return {
            name: torch.tensor(part.view(np.int64) if part.dtype == float else part) for name, part in parts.items()
        }

    def restore(self, tasks: Tensor, state: dict[str, Tensor]) -> bool:
        self._allocate(tasks)
        self._tasks[:], self._seeds[:] = host(tasks), state["seeds"].numpy(force=True)
        actions = state["actions"].numpy(force=True).view(np.float64)
        self._replay(np.arange(len(tasks)), state["steps"].numpy(force=True), actions)
        observation = state["observation"].numpy(force=True).view(self._observation.dtype)
        return bool(self._running.all() and np.array_equal(self._observation, observation))
