"""The tasks of a Gymnasium environment, as its user gives them: listed, within bounds, or from its own sampler."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.envs.adapters.spaces import TaskLayout
from lit_metarl.envs.families.task_lists import fixed, uniform

# Enough draws to meet every task of a sampler that has only a few.
_DRAWS_PER_TASK, _LEAST_DRAWS = 20, 200


class Sampler(NamedTuple):
    name: str
    #: From a count to so many tasks, always from the same seed.
    draw: Callable[[int], list[Any]]


def list_tasks(
    env: str, tasks: list[Any] | None, bounds: list[Any] | None, sampler: Sampler | None, has_setter: bool
) -> tuple[TaskLayout | None, int, Callable[[int], np.ndarray]]:
    """How a vector becomes a task, the vector's size, and the task list. A single task has no layout."""
    if sampler is not None:
        tasks = sampler.draw(2)
    elif bounds is not None and len(bounds) != 2:
        raise InputError(f"{env}: task_bounds has {len(bounds)} entries. Give the lowest and highest task.")
    if tasks is None and bounds is None:
        if has_setter:
            raise InputError(f"{env}: has a task_setter and no tasks. Set tasks, task_bounds or task_sampler.")
        return None, 1, fixed([[0]])
    layout = TaskLayout(env, bounds or tasks or [], keep_integers=bounds is None)
    if not has_setter and not isinstance(layout.example, Mapping):
        raise InputError(f"{env}: has no task_setter, so a task must be a dict of constructor arguments.")
    given = layout.vectors(bounds or tasks or [])
    size = given.shape[1]
    if sampler is None:
        return layout, size, uniform(0, given[0], given[1], size) if bounds else fixed(given)
    if not np.array_equal(given, layout.vectors(sampler.draw(2))):
        raise InputError(
            f"{env}: {sampler.name} gives other tasks each time, so no run could be resumed or tested. "
            "Let it draw from self.np_random, or give tasks or task_bounds."
        )
    return layout, size, partial(_distinct_tasks, env, sampler, layout)


def _distinct_tasks(env: str, sampler: Sampler, layout: TaskLayout, count: int) -> np.ndarray:
    """Fewer than `count`, if the sampler has no more."""
    for draws in (count, max(_DRAWS_PER_TASK * count, _LEAST_DRAWS)):
        tasks = layout.vectors(sampler.draw(draws))
        firsts = np.sort(np.unique(tasks, axis=0, return_index=True)[1])
        if len(firsts) >= count:
            break
    if len(firsts) == 1 < count:
        raise InputError(f"{env}: {sampler.name} gives the same task every time. Make them differ.")
    return tasks[firsts[:count]]
