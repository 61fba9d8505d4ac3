"""Ways to list tasks. Each gives a function from a count to (count, P) parameters.

RandomState's sequence is frozen across NumPy versions, and it is the one that the original code bases drew from.
"""

from collections.abc import Sequence

import numpy as np

from lit_metarl.core.errors import require_range
from lit_metarl.core.tasks import TaskList

AUTHORS_SEED = 1337
#: How many out-of-distribution tasks a family has.
BEYOND = 10


def uniform(seed: int, low: float | np.ndarray, high: float | np.ndarray, size: int = 1) -> TaskList:
    return lambda count: np.random.RandomState(seed).uniform(low, high, (count, size))


def fixed(tasks: Sequence[Sequence[float]] | np.ndarray) -> TaskList:
    return lambda count: np.array(tasks)


def with_test_tasks(training: TaskList, test: Sequence[Sequence[float]] | np.ndarray) -> TaskList:
    """A list that ends with the given test tasks, however long it is."""

    def joined(count: int) -> np.ndarray:
        require_range(len(test) + 2, task_count=count)
        return np.concatenate([training(count - len(test)), test])

    return joined


def circle(radius: float) -> np.ndarray:
    """(BEYOND, 2) evenly spaced points."""
    angles = 2 * np.pi * np.arange(BEYOND) / BEYOND
    return radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
