"""The units of someone's logs: the bounds of their actions, and the mean and spread of their columns."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lit_metarl.data.cache import Table
from lit_metarl.runtime.errors import InputError

#: The lowest and the highest action, each one number or one per entry.
Bounds = Sequence[float | Sequence[float]]
_ROWS_AT_ONCE = 65_536


class ActionBounds:
    """Maps logged actions to [-1, 1]."""

    def __init__(self, bounds: Bounds, size: int) -> None:
        try:
            low, high = (np.broadcast_to(np.asarray(bound, dtype=np.float64), size) for bound in bounds)
            if not (np.isfinite(high - low) & (low < high)).all():
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(
                f"action_bounds is {bounds}. Give [low, high], each a number or a list of {size}, with low below high."
            ) from None
        self._low, self._high = low.astype(np.float32), high.astype(np.float32)
        self.middle, self.reach = ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)

    def rescale(self, actions: np.ndarray) -> np.ndarray:
        return (actions - self.middle) / self.reach

    def restore(self, actions: np.ndarray) -> np.ndarray:
        return (self.middle + self.reach * actions).clip(self._low, self._high)

    def hold(self, actions: np.ndarray) -> bool:
        return bool(abs(self.rescale(actions)).max() <= 1 + 1e-5)


def pieces(table: Table, task: int) -> Iterator[np.ndarray]:
    """All of a task's rows, a bounded number at a time."""
    first, count = table.spans[task]
    for start in range(first, first + count, _ROWS_AT_ONCE):
        yield table.rows[start : min(start + _ROWS_AT_ONCE, first + count)]


def column_moments(table: Table, tasks: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each column over the tasks' rows. A constant column's is given as 1."""
    count, sums, origin = 0, np.zeros((2, table.rows.shape[1])), None
    for rows in (rows for task in tasks for rows in pieces(table, task)):
        # Measured from the first row, so that a large offset costs no precision.
        origin = rows[0].astype(np.float64) if origin is None else origin
        count, sums = count + len(rows), sums + np.stack([((rows - origin) ** power).sum(axis=0) for power in (1, 2)])
    mean, square = sums / count
    spread = np.sqrt((square - mean**2).clip(min=0))
    return origin + mean, np.where(spread > 0, spread, 1)
