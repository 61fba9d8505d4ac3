"""Meta-World's meta-learning benchmarks (Yu et al., 2019; McLean et al., 2025): a Sawyer arm, with the goal hidden.

They are built from Meta-World's classes. Its vector ids would train ML1 on the test goals, and its own evaluation keeps
the episodes that end first, which are the successes.
"""

import pickle
from functools import cache
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.family import Scoring
from lit_metarl.core.lazy import from_extra
from lit_metarl.core.tasks import Portion
from lit_metarl.envs.adapters.from_gymnasium import GymnasiumFamily
from lit_metarl.envs.adapters.generators import leaving_globals

_STEPS = 500
#: The numbers that place an object and a goal. Some classes use only the first three.
_PLACES = 6
#: Of the 50 goals in each test class of ML10 and ML45, the protocol scores so many.
_TEST_GOALS = 40


def _classes() -> dict[str, Any]:
    return dict(sorted(from_extra("metaworld", "metaworld").ALL_V3_ENVIRONMENTS.items()))


@cache
def _tasks(benchmark: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The (any, 7) training and test tasks: a class's index in the alphabet, and its places."""
    metaworld, names = from_extra("metaworld", "metaworld"), list(_classes())
    require_choice("benchmark", benchmark, ["ML10", "ML45", *names])
    with leaving_globals():
        built = metaworld.ML1(benchmark, seed) if benchmark in names else getattr(metaworld, benchmark)(seed)

    def vector(task: Any) -> np.ndarray:
        places = pickle.loads(task.data)["rand_vec"]
        return np.r_[names.index(task.env_name), places, np.zeros(_PLACES - len(places))]

    train, test = (np.array([*map(vector, tasks)]) for tasks in (built.train_tasks, built.test_tasks))
    by_class = test.reshape(len(built.test_classes), -1, 1 + _PLACES)
    return train, test if benchmark in names else np.concatenate(by_class[:, :_TEST_GOALS])


class Sawyer(gymnasium.Wrapper):
    """Becomes whichever of Meta-World's classes its task names."""

    def __init__(self, first: int) -> None:
        self._kinds = tuple(_classes().values())
        super().__init__(self._kinds[first]())

    def set_task(self, task: np.ndarray) -> None:
        if type(self.env) is not (kind := self._kinds[int(task[0])]):
            self.env.close()
            self.env = kind()
        arm: Any = self.env
        places = task[1 : 1 + arm._random_reset_space.shape[0]]
        data = pickle.dumps({"env_cls": kind, "rand_vec": places, "partially_observable": True})
        arm.set_task(from_extra("metaworld.types", "metaworld").Task(kind.__name__, data))


class MetaWorld(GymnasiumFamily):
    """ML1, ML10 or ML45, with the benchmark's own test tasks and protocol. It needs the extra `metaworld`.

    Args:
        benchmark: `ML10`, `ML45`, or for ML1 one class, such as `reach-v3`.
        seed: Meta-World's seed for the goals.
        horizon: Steps per episode, at most the benchmark's 500.
        workers: Processes that share the instances.
    """

    scoring = Scoring(adapting=10, scored=3)

    def __init__(self, benchmark: str, *, seed: int = 0, horizon: int = _STEPS, workers: int = 1) -> None:
        require_range(1, _STEPS, horizon=horizon)
        require_range(0, 2**32 - 2, seed=seed)
        train, test = _tasks(benchmark, seed)
        self._known, self._training = torch.tensor(np.concatenate([train, test])), len(train)
        super().__init__(
            Sawyer,
            arguments={"first": int(train[0, 0])},
            tasks=self._known.tolist(),
            task_setter="set_task",
            horizon=horizon,
            has_success=True,
            check_tasks=False,  # Some classes pay nothing for random actions.
            workers=workers,
        )
        self.name = f"Meta-World {benchmark}"

    def standard_split(self, task_list: str | None, count: int) -> dict[str, Portion | str]:
        """Few validation tasks, since each takes 13 episodes."""
        return {"val": min(self._training // 10, 10), "test": list(range(self._training, count))}

    def as_tasks(self, parameters: Any) -> Tensor:
        """Only the benchmark's own, since a class resets for ever if its object lies too near its goal."""
        tasks = super().as_tasks(parameters)
        if (torch.cdist(tasks, self._known).amin(dim=1) > 1e-4).any():
            raise InputError(f"{self.name}: a task is not one of the benchmark's. For other goals, change its seed.")
        return tasks

    def task_names(self, tasks: Tensor) -> list[str]:
        names = list(_classes())
        return [f"{names[int(kind)]} {index}" for index, kind in enumerate(tasks[:, 0].tolist())]
