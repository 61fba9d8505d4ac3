"""A family as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from lit_metarl.core.choices import one_hot
from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.envs.registry import make_family


def _action_space(family: TaskFamily) -> gymnasium.Space:
    if not family.discrete:
        return Box(-1, 1, (family.action_size,))
    return MultiDiscrete(list(family.choices)) if family.choices else Discrete(family.action_size)


class GymnasiumEnv(gymnasium.Env):
    """One environment of a family. It pays the reward that the family is scored by.

    A step's `info` has any `success` and `diverged`, in a sparse family the `dense_reward`, and on a grid the
    `likelihood` of its reward under each goal.

    Args:
        family: A family or its name.
        task: Its parameters. By default the first of the family's first list.
    """

    def __init__(self, family: TaskFamily | str, task: Sequence[float] | np.ndarray | None = None) -> None:
        self._family = family = make_family(family).twin()
        shape = family.observation_shape
        self.observation_space = Box(0, 255, shape, np.uint8) if family.observes_bytes else Box(-np.inf, np.inf, shape)
        self.action_space = _action_space(family)
        self._running_task: torch.Tensor | None = None
        self.set_task(family.task_list()[0].numpy() if task is None else task)

    def set_task(self, task: Sequence[float] | np.ndarray) -> None:
        """It holds from the next reset on."""
        self._task = self._family.as_tasks([task]).float()

    def close(self) -> None:
        self._family.close()

    def __getstate__(self) -> dict[str, Any]:
        """A simulator cannot be pickled, so a copy builds its own, and takes any episode up where it is."""
        state = None if self._running_task is None else self._family.state
        return vars(self) | {"_family": (self._family.builder(), state)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        build, state = stored["_family"]
        vars(self).update(stored, _family=build())
        if self._running_task is not None:
            self._family.restore(self._running_task, state)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._running_task = self._task
        return self._shaped(self._family.reset(self._task, Stream(int(self.np_random.integers(2**62))))[0]), {}

    def _shaped(self, observation: torch.Tensor) -> np.ndarray:
        return observation.numpy().reshape(self._family.observation_shape).copy()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        family = self._family
        vector = torch.tensor(np.ravel(action))
        choices = family.action_choices
        if choices and (len(vector) != len(choices) or (vector := one_hot(vector, choices)).sum() != len(choices)):
            raise InputError(f"The action {action} is not in {self.action_space}. Give one that is.")
        (step,) = steps = family.step(vector[None].float())
        info: dict[str, Any] = {key: bool(step[key]) for key in ("success", "diverged") if key in step}
        if family.sparse:
            info["dense_reward"] = float(step["reward"])
        if family.goal_prior() is not None:
            info["likelihood"] = family.likelihood(steps)[0].numpy()
        ends = bool(step["terminated"]), bool(step["truncated"])
        return self._shaped(step["next_observation"]), float(step[family.scored_key]), *ends, info
