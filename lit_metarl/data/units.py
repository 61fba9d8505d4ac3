"""The units of someone's logs: the bounds of their actions, and the mean and spread of their columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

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
        return bool((abs(self.rescale(actions)) <= 1 + 1e-5).all())


def checked_bounds(given: Bounds | None, folders: Mapping[int, Path], table: Table) -> ActionBounds | None:
    if given is None:
        return None
    bounds = ActionBounds(given, table.shape.action_size)
    for task, folder in folders.items():
        if not all(bounds.hold(rows[:, table.shape.columns["action"]]) for rows in pieces(table, task)):
            raise InputError(
                f"{folder}: actions lie outside action_bounds {given}. Correct those, or clip the "
                "actions as the environment did. `lit-metarl inspect` names the files."
            )
    return bounds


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


def standard_units(
    table: Table, tasks: Iterable[int], wanted: Sequence[str], stored_scale: np.ndarray | float
) -> dict[str, Any]:
    """The fields of a `Spec` that standardise the `observations` or `rewards` of those tasks."""
    (mean, spread), columns = column_moments(table, tasks), table.shape.columns
    units: dict[str, Any] = {}
    if "observations" in wanted:
        shift, scale = (tuple((part[columns["observation"]] * stored_scale).tolist()) for part in (mean, spread))
        units |= {"observation_shift": shift, "observation_scale": scale}
    if "rewards" in wanted:
        units["reward_scale"] = float(spread[columns["reward"]])
    return units
