"""Any Gymnasium environment as a family, with one instance for each entry of the batch.

An episode is a function of its task, a seed and the actions. So a checkpoint stores those and no object,
and resuming replays them. Shapes: N tasks, P task parameters, S observation size, A action size.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.envs import spaces
from lit_metarl.envs.family import TaskFamily
from lit_metarl.envs.simulator import host, keep_no_log_file
from lit_metarl.envs.task_lists import fixed, uniform
from lit_metarl.runtime.errors import InputError, TrainingDiverged
from lit_metarl.runtime.random import Stream

_SUCCESS = ("success", "is_success")
# Older environments draw from NumPy's global generator, so it is seeded before every call into one.
_seed_globally = np.random.seed


class GymnasiumFamily(TaskFamily):
    """A family of Gymnasium environments. A task is a number, a list of numbers, or a dict of those.

    Give one of `tasks`, `task_bounds` and `task_sampler`, or none for a single task. A task reaches the
    environment through `task_setter`. Without one, it is a dict of constructor arguments.

    Args:
        env: A registered id, or the import path of a class.
        arguments: For its constructor, in every task.
        tasks: The tasks themselves.
        task_bounds: The lowest and the highest task. Each number is drawn uniformly between them.
        task_sampler: The name of a method that returns a task, or given a count, a list of them.
        task_setter: The name of a method that takes a task. It is called before each reset.
        horizon: Steps per episode. By default the id's time limit.
        check_tasks: Refuse an environment that behaves alike in all tasks under random actions.
    """

    terminates = True
    task_count = 50

    def __init__(
        self,
        env: str,
        *,
        arguments: dict[str, Any] | None = None,
        tasks: list[Any] | None = None,
        task_bounds: list[Any] | None = None,
        task_sampler: str | None = None,
        task_setter: str | None = None,
        horizon: int | None = None,
        check_tasks: bool = True,
    ) -> None:
        keep_no_log_file()
        self.name, self.check_tasks = env, check_tasks
        self._arguments, self._setter, self._sampler = arguments or {}, task_setter, task_sampler
        self._limit = horizon
        if [tasks, task_bounds, task_sampler].count(None) < 2:
            raise InputError(f"{env}: has several of tasks, task_bounds and task_sampler. Keep one.")
        with self._calling():
            self._list_tasks(tasks, task_bounds)
            first = self._with_task(None, self.task_list(count=1)[0].numpy())
            horizon = horizon or getattr(first.spec, "max_episode_steps", None)
            if horizon is None:
                raise InputError(f"{env}: has no time limit. Set horizon.")
            super().__init__(horizon)
            self.observation_size = spaces.observation_size(env, first.observation_space)
            self.action_size, self.discrete = spaces.action_size(env, first.action_space)
            self._instances: list[gymnasium.Env | None] = [first]
            self._tasks = self.task_list(count=1).numpy()
            self.has_success = self._reports_success(first)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Name the environment in whatever it raises, and leave the global generator as it was."""
        generator = np.random.get_state()  # noqa: NPY002
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name}: raised {type(error).__name__}: {error}. Mend it or its settings."
            ) from error
        finally:
            np.random.set_state(generator)  # noqa: NPY002

    # Tasks

    def _list_tasks(self, tasks: list[Any] | None, bounds: list[Any] | None) -> None:
        if self._sampler is not None:
            tasks = self._sample(2)
        elif bounds is not None and len(bounds) != 2:
            raise InputError(f"{self.name}: task_bounds has {len(bounds)} entries. Give the lowest and highest task.")
        self._layout = None
        if tasks is None and bounds is None:
            if self._setter is not None:
                raise InputError(
                    f"{self.name}: has a task_setter and no tasks. Set tasks, task_bounds or task_sampler."
                )
            self.task_size, self.task_lists = 1, {"own": fixed([[0]])}
            return
        layout = self._layout = spaces.TaskLayout(self.name, bounds or tasks or [], keep_integers=bounds is None)
        if self._setter is None and not isinstance(layout.example, Mapping):
            raise InputError(f"{self.name}: has no task_setter, so a task must be a dict of constructor arguments.")
        given = layout.vectors(bounds or tasks or [])
        self.task_size = given.shape[1]
        if self._sampler is not None:
            self.task_lists = {"own": lambda count: layout.vectors(self._sample(count))}
        else:
            self.task_lists = {"own": uniform(0, given[0], given[1], self.task_size) if bounds else fixed(given)}

    def _sample(self, count: int) -> list[Any]:
        with self._calling():
            env = self._make({})
            env.reset(seed=0)
            sampler = env.get_wrapper_attr(str(self._sampler))
            _seed_globally(0)  # After the constructor, which may have seeded it too.
            needs_count = any(part.default is part.empty for part in inspect.signature(sampler).parameters.values())
            return list(sampler(count)) if needs_count else [sampler() for _ in range(count)]

    def _make(self, task: Mapping[str, Any]) -> gymnasium.Env:
        _seed_globally(0)  # So that instances differ in nothing but their task.
        arguments = self._arguments | dict(task)
        try:
            if self.name in gymnasium.registry or ":" in self.name or "." not in self.name:
                return gymnasium.make(self.name, self._limit, disable_env_checker=True, **arguments)
            kind = resolve_name(self.name)
        except (ImportError, AttributeError, gymnasium.error.Error) as error:
            raise InputError(f"{self.name} cannot be imported ({error}). Check its spelling and PYTHONPATH.") from None
        if not (isinstance(kind, type) and issubclass(kind, gymnasium.Env)):
            raise InputError(f"{self.name} is not a gymnasium.Env. Name a class that is one.")
        return kind(**arguments)

    def _with_task(self, env: gymnasium.Env | None, vector: np.ndarray) -> gymnasium.Env:
        task = {} if self._layout is None else self._layout.task(vector)
        if self._setter is None:
            return env or self._make(task)
        env = env or self._make({})
        _seed_globally(0)
        env.get_wrapper_attr(self._setter)(task)
        return env

    def _reports_success(self, env: gymnasium.Env) -> bool:
        """Some say so only at an episode's end."""
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(self.horizon):
            *_, terminated, truncated, info = env.step(env.action_space.sample())
            if (found := any(key in info for key in _SUCCESS)) or terminated or truncated:
                break
        return found

    # Running

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        self._allocate(len(tasks))
        return self.restart(tasks, torch.ones(len(tasks), dtype=torch.bool), stream)

    def restart(self, tasks: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        self._begin(tasks, mask, stream.integers(torch.full([len(tasks)], 2**31), 1)[:, 0])
        return torch.tensor(self._observation).to(tasks)

    def _allocate(self, count: int) -> None:
        spare = max(count - len(self._instances), 0)
        self._instances += [None] * spare
        self._tasks = np.pad(self._tasks, [(0, spare), (0, 0)])
        self._seeds, self._steps = np.zeros((2, count), dtype=np.int64)
        self._actions = np.zeros((count, self.horizon, self.action_size))
        self._observation, self._running = np.zeros((count, self.observation_size)), np.zeros(count, dtype=bool)

    def _begin(self, tasks: Tensor, mask: Tensor, seeds: Tensor) -> None:
        self._like, vectors = tasks, host(tasks)
        with self._calling():
            for index in mask.nonzero()[:, 0].tolist():
                env, seed = self._instances[index], int(seeds[index])
                if env is not None and self._setter is None and (vectors[index] != self._tasks[index]).any():
                    env.close()
                    env = None
                env = self._instances[index] = self._with_task(env, vectors[index])
                self._tasks[index], self._seeds[index], self._steps[index] = vectors[index], seed, 0
                self._actions[index], self._running[index] = 0, True
                _seed_globally(seed)
                observation, _ = env.reset(seed=seed)
                self._see(index, env, observation)

    def _see(self, index: int, env: gymnasium.Env, observation: Any) -> None:
        self._observation[index] = spaces.flatten(self.name, env.observation_space, observation)

    def step(self, action: Tensor) -> TensorDict:
        if not action.isfinite().all():
            raise TrainingDiverged("An action turned NaN. Lower the learning rate, and resume or start again.")
        actions, results = host(action), np.zeros((len(action), 4))
        with self._calling():
            for index in np.flatnonzero(self._running).tolist():
                results[index] = self._step(index, actions[index])
        reward, *flags = torch.from_numpy(results).to(self._like).unbind(dim=1)
        outcome = {"next_observation": torch.tensor(self._observation).to(self._like), "reward": reward}
        names = ["terminated", "truncated", *["success"] * self.has_success]
        return TensorDict(outcome | {name: flag > 0 for name, flag in zip(names, flags, strict=False)}, [len(action)])

    def _step(self, index: int, action: np.ndarray) -> tuple[float, bool, bool, bool]:
        env, step = self._instances[index], self._steps[index]
        assert env is not None
        _seed_globally(self._seeds[index] + step + 1)
        observation, paid, terminated, truncated, info = env.step(spaces.action(env.action_space, action))
        if (reward := np.asarray(paid)).size != 1 or not np.isfinite(reward):
            raise InputError(f"{self.name}: returned the reward {reward}. It must be one finite number.")
        self._see(index, env, observation)
        self._actions[index, step], self._steps[index] = action, step + 1
        truncated = truncated or step + 1 >= self.horizon
        self._running[index] = not (terminated or truncated)
        return reward.item(), terminated, truncated, any(info.get(key) for key in _SUCCESS)

    # Saving

    @property
    def state(self) -> dict[str, Tensor]:  # type: ignore[override]
        # Floats go as their bits, so that no change of precision rounds them.
        floats = {"actions": self._actions.view(np.int64), "observation": self._observation.view(np.int64)}
        return {
            name: torch.tensor(part) for name, part in (floats | {"seeds": self._seeds, "steps": self._steps}).items()
        }

    def restore(self, tasks: Tensor, state: dict[str, Tensor]) -> bool:
        self._allocate(len(tasks))
        self._begin(tasks, torch.ones(len(tasks), dtype=torch.bool), state["seeds"])
        actions, observation = (state[name].numpy(force=True).view(np.float64) for name in ("actions", "observation"))
        with self._calling():
            for index, steps in enumerate(state["steps"].tolist()):
                while self._running[index] and self._steps[index] < steps:
                    self._step(index, actions[index, self._steps[index]])
        return bool(self._running.all() and np.array_equal(self._observation, observation))
