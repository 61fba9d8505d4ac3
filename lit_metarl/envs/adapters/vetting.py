"""Tries out a Gymnasium environment for habits that are harmless alone, and would falsify a run in many tasks."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
import torch

from lit_metarl.core.errors import InputError
from lit_metarl.envs.adapters.generators import held_by, layers, seed_globally, start_episode

#: Gives an environment in the task of a vector: the given one if that can take it, or with None a new one.
WithTask = Callable[[gymnasium.Env | None, np.ndarray], gymnasium.Env]
State = dict[str, tuple[float, ...]]
_STEPS, _MOST_NUMBERS = 200, 1000
_UNITS_REMEDY = "Remove it, since the methods standardise by themselves and save their figures."


def check_wrappers(name: str, env: gymnasium.Env) -> None:
    for layer in layers(env):
        if getattr(layer, "update_running_mean", False):
            raise InputError(
                f"{name}: its wrapper {type(layer).__name__} keeps running figures, which differ between instances "
                f"and are lost with them. So no score would hold for the deployed agent. {_UNITS_REMEDY}"
            )


def check_instances(name: str, with_task: WithTask, tasks: np.ndarray, horizon: int) -> None:
    """`tasks` is (any, P), and all differ."""
    with ExitStack() as stack:

        def new(task: np.ndarray) -> gymnasium.Env:
            return stack.enter_context(closing(with_task(None, task)))

        _check_independence(name, new, with_task, tasks[[0, -1]], min(horizon, _STEPS))
        if len(tasks) > 1:
            _check_reset(name, new, tasks)


def _trace(envs: Sequence[gymnasium.Env], steps: int) -> list[Any]:
    """What the first shows, while any others take other steps between its own."""
    spaces = [copy.deepcopy(env.action_space) for env in envs]
    seen = [[copy.deepcopy(start_episode(env, seed))] for seed, env in enumerate(envs)]
    running = set(range(len(envs)))
    for seed, space in enumerate(spaces):
        space.seed(seed)
    for step in range(steps):
        for index in sorted(running):
            seed_globally(step + index)
            *outcome, terminated, truncated, _ = envs[index].step(spaces[index].sample())
            seen[index].append(copy.deepcopy(tuple(outcome)))
            running -= {index} if terminated or truncated else set()
    return seen[0]


def _same(first: list[Any], second: list[Any]) -> bool:
    """A NaN is reported once the environment runs, so it counts as equal here."""
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True


def _check_independence(
    name: str, new: Callable[[np.ndarray], gymnasium.Env], with_task: WithTask, pair: np.ndarray, steps: int
) -> None:
    env = new(pair[0])
    alone, again = (_trace([with_task(env, pair[0])], steps) for _ in range(2))
    if _same(alone, again):
        if not _same(alone, _trace([with_task(env, pair[0]), new(pair[1])], steps)):
            raise InputError(
                f"{name}: its instances share state, as one behaves otherwise while a second runs beside it. "
                "Keep the task and all that changes on `self`, and not in the class, a module or a shared object."
            )
        return
    wrappers = [type(layer) for layer in layers(env) if isinstance(layer, gymnasium.Wrapper)]
    wrappers = [kind for kind in wrappers if kind.__module__ != "gymnasium.wrappers.common"]
    # Noise would also part two new instances, and the environment's own memory would show without its wrappers.
    bare = (_trace([with_task(env, pair[0]).unwrapped], steps) for _ in range(2))
    if wrappers and _same(alone, _trace([new(pair[0])], steps)) and _same(*bare):
        raise InputError(
            f"{name}: a wrapper ({', '.join(kind.__name__ for kind in wrappers)}) carries something over from one "
            f"episode to the next, so no score would hold for the deployed agent. {_UNITS_REMEDY}"
        )


def _state(env: gymnasium.Env) -> State:
    """Its attributes that are a few numbers."""
    state = {}
    for key, value in held_by(env):
        if isinstance(value, int | float | list | tuple | np.ndarray | np.number | torch.Tensor):
            items = value if isinstance(value, list | tuple) else value.ravel() if hasattr(value, "ravel") else [value]
            if len(items) <= _MOST_NUMBERS and all(isinstance(item, Real) or torch.is_tensor(value) for item in items):
                state[key] = tuple(map(float, items))
    return state


def _check_reset(name: str, new: Callable[[np.ndarray], gymnasium.Env], tasks: np.ndarray) -> None:
    """What follows the task before a reset must not be the same in all tasks after it."""

    def states(task: np.ndarray, seed: int) -> tuple[State, State]:
        first = _state(env := new(task))
        for _ in range(2):  # Some keep their task for one episode.
            start_episode(env, seed)
        return first, _state(env)

    before, after = zip(*(states(task, 0) for task in tasks), strict=True)
    repeated, other_seed = states(tasks[0], 1)
    lasting = [np.abs([state.get(key, ()) for state in after]).tolist() for key in _of_one_size(after)]
    for key in _of_one_size(before):
        values = [state[key] for state in before]
        follows_task = repeated.get(key) == values[0] and len(set(values)) > 1
        erased = bool(after[0].get(key)) and all(state.get(key) == after[0][key] for state in after)
        redrawn = other_seed.get(key) != after[0].get(key)
        # A copy, such as the distance to the goal at the start, may well be cleared.
        lost = all(map(_is_part_of, values, tasks)) and np.abs(values).tolist() not in lasting
        if follows_task and erased and (redrawn or lost):
            raise InputError(
                f"{name}: its `reset` overwrites {key}, which holds the task. A task must last over episodes. "
                "Draw it elsewhere, or only where none has been set."
            )


def _of_one_size(states: Sequence[State]) -> list[str]:
    return [
        key for key, value in states[0].items() if all(len(state.get(key, ())) == len(value) > 0 for state in states)
    ]


def _is_part_of(values: tuple[float, ...], task: np.ndarray) -> bool:
    return all(np.isclose(value, task).any() for value in values)
