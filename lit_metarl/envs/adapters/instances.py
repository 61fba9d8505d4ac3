"""Instances of a Gymnasium environment, stepped one after another in this process. All is NumPy here.

The loop over instances does little but call them. Whatever can be done for the batch is done outside it.
Shapes: n instances that are addressed, P task parameters, S observation size, A action size, I values of `info`.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from lit_metarl.core.errors import InputError
from lit_metarl.core.spaces import outline
from lit_metarl.envs.adapters import spaces
from lit_metarl.envs.adapters.calling import Blame, Factory, build, calling
from lit_metarl.envs.adapters.generators import GlobalWatch, seed_globally, start_episode
from lit_metarl.envs.families.mujoco.camera import Camera
from lit_metarl.envs.families.mujoco.simulator import keep_no_log_file

SUCCESS = ("success", "is_success")
#: The outlines of the `observation` and `action` spaces, and any action bounds other than -1 and 1.
Spaces = tuple[dict[str, Any], list[list[float]] | None]


def mujoco_data(env: gymnasium.Env) -> Any:
    data = getattr(env.unwrapped, "data", None)
    return data if isinstance(data, getattr(sys.modules.get("mujoco"), "MjData", ())) else None


def spaces_of(env: gymnasium.Env) -> Spaces:
    outlines = {"observation": outline(env.observation_space), "action": spaces.action_outline(env.action_space)}
    return outlines, spaces.unusual_bounds(env.action_space)


def _succeeded(info: Mapping[str, Any]) -> bool:
    """Python takes NaN for true."""
    values = (info[key] for key in SUCCESS if key in info)
    return any(value is not False and np.all(np.asarray(value, dtype=float) > 0) for value in values)


def _without_idle_wrappers(env: gymnasium.Env, horizon: int) -> gymnasium.Env:
    """The two that `gymnasium.make` adds do nothing in a step that the family does not do itself."""
    if type(env) is TimeLimit and env._max_episode_steps >= horizon:  # Its public `spec` copies itself to tell that.
        env = env.env
    return env.env if type(env) is OrderEnforcing else env


@dataclass
class Maker:
    """Builds instances and puts them into tasks. Once `spaces` are set, every task must have those."""

    name: str
    factory: Factory
    arguments: Mapping[str, Any]
    setter: str | None
    layout: spaces.TaskLayout | None = None
    spaces: Spaces | None = None
    _checked: set[bytes] = field(default_factory=set)

    def make(self, task: Mapping[str, Any]) -> gymnasium.Env:
        env = build(self.name, self.factory, {**self.arguments, **task})
        if mujoco_data(env) is not None:
            keep_no_log_file()
        return env

    def with_task(self, env: gymnasium.Env | None, vector: np.ndarray) -> gymnasium.Env:
        """A new instance in the task, or the given one. Without a setter, that must be in the task already."""
        if env is not None and self.setter is None:
            return env
        task = {} if self.layout is None else self.layout.task(vector)
        with ExitStack() as unless_it_works:
            if env is None:
                env = unless_it_works.enter_context(closing(self.make({} if self.setter else task)))
            if self.setter is not None:
                seed_globally(0)
                env.get_wrapper_attr(self.setter)(task)
            if self.spaces is not None and vector.tobytes() not in self._checked:
                if spaces_of(env) != self.spaces:
                    raise InputError(
                        f"{self.name}: has other spaces or action bounds in the task {task} than in the first. "
                        "An agent is never told its task, so they must be the same in all."
                    )
                self._checked.add(vector.tobytes())
            unless_it_works.pop_all()
        return env


class Steps(NamedTuple):
    #: (n, S).
    observation: np.ndarray
    #: (n, 5 + I): the reward, `terminated`, `truncated`, `success` and `diverged`, and the values of `info`.
    numbers: np.ndarray


class Instances:
    """Each has an index, and is built when its first episode begins."""

    def __init__(
        self, maker: Maker, action_space: gymnasium.Space, info_names: Sequence[str], *, horizon: int, mujoco: bool
    ) -> None:
        assert maker.spaces is not None
        self._maker, self._name, self._info_names, self._mujoco = maker, maker.name, info_names, mujoco
        self._space, self._decode = maker.spaces[0]["observation"], spaces.action_decoder(action_space)
        self._copy = partial(spaces.copy_of, self._space) if "parts" in self._space else np.array
        self.envs: dict[int, gymnasium.Env] = {}
        self._tasks: dict[int, bytes] = {}
        self._steppers: dict[int, Callable[[Any], tuple[Any, ...]]] = {}
        self._horizon = horizon
        self._camera: Camera | None = None

    def begin(self, indices: np.ndarray, tasks: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Start episodes in (n, P) tasks, and give their (n, S) observations."""
        seen = []
        with calling(self._name):
            for index, task, seed in zip(indices.tolist(), tasks, seeds.tolist(), strict=True):
                if self._maker.setter is None and index in self.envs and self._tasks[index] != task.tobytes():
                    self.envs.pop(index).close()
                self.envs[index], self._tasks[index] = self._maker.with_task(self.envs.get(index), task), task.tobytes()
                self._steppers[index] = _without_idle_wrappers(self.envs[index], self._horizon).step
                seen.append(self._copy(start_episode(self.envs[index], seed)))
            return spaces.flatten_all(self._name, self._space, seen)

    def step(self, indices: np.ndarray, actions: np.ndarray, seeds: np.ndarray | None) -> Steps | None:
        """Take (n, A) actions, each after seeding the global generators if there are (n,) seeds.

        If there are none, and an instance draws from those generators after all, the step is void and gives None.
        """
        if seeds is not None:
            with calling(self._name):
                return self._step(indices, actions, seeds)
        watch = GlobalWatch()
        with Blame(self._name):
            steps = self._step(indices, actions, None)
        if watch.drawn():
            watch.undo()
            return None
        return steps

    def _step(self, indices: np.ndarray, actions: np.ndarray, seeds: np.ndarray | None) -> Steps:
        steppers, copy = map(self._steppers.__getitem__, indices.tolist()), self._copy
        seen, numbers, infos, blanks = [], list[float](), {}, (0.0,) * (2 + len(self._info_names))
        for place, (step, action) in enumerate(zip(steppers, self._decode(actions), strict=True)):
            if seeds is not None:
                seed_globally(seeds[place])
            observation, reward, terminated, truncated, info = step(action)
            seen.append(copy(observation))
            paid = reward if isinstance(reward, float) else self._number(reward)
            numbers += paid, 1.0 if terminated else 0.0, 1.0 if truncated else 0.0, *blanks
            if info:
                infos[place] = _succeeded(info), False, *(info.get(key, 0) for key in self._info_names)
        table = np.fromiter(numbers, np.float64, len(numbers)).reshape(len(seen), -1)
        if infos:
            table[list(infos), 3:] = list(infos.values())
        for place, env in enumerate(map(self.envs.__getitem__, indices.tolist())) if self._mujoco else ():
            if (warnings := mujoco_data(env).warning.number).any():
                # MuJoCo has put the robot back at its start, which would look like a step.
                warnings[:], table[place], seen[place] = 0, 0, copy(env.observation_space.sample())
                table[place, [2, 4]] = True
        if not math.isfinite(total := sum(table[:, 0].tolist())):
            raise self._bad_reward(total)
        return Steps(spaces.flatten_all(self._name, self._space, seen), table)

    def _number(self, reward: Any) -> float:
        if (array := np.asarray(reward)).size != 1 or array.dtype.kind not in "fiub":
            raise self._bad_reward(reward)
        return array.item()

    def _bad_reward(self, reward: Any) -> InputError:
        return InputError(f"{self._name}: returned the reward {reward}. It must be one finite number.")

    def picture(self) -> np.ndarray | None:
        """Of the first instance."""
        env: Any = self.envs.get(0)
        if env is not None and (data := mujoco_data(env)) is not None:
            if self._camera is not None and self._camera.model is not data.model:  # Another task has rebuilt it.
                self._camera.close()
                self._camera = None
            self._camera = self._camera or Camera(data.model)
            return self._camera.shoot(data.qpos)
        if env is None or "rgb_array" not in env.metadata.get("render_modes", ()):
            return None
        with calling(self._name):
            env.unwrapped.render_mode = "rgb_array"
            return np.asarray(env.unwrapped.render())

    def close(self) -> None:
        """All of them, even if one raises."""
        with calling(self._name), ExitStack() as stack:
            for env in self.envs.values():
                stack.callback(env.close)
            if self._camera is not None:
                stack.callback(self._camera.close)
            self.envs, self._steppers, self._camera = {}, {}, None
