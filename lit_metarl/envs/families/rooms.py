"""The dark rooms of in-context RL, where nothing but a reward shows where to go. Shapes: N tasks."""

from itertools import permutations
from types import MappingProxyType

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.random import Stream
from lit_metarl.envs.families.board import ON_GOAL, Board, GoalBoard, View

#: Stay, row - 1, column + 1, row + 1, column - 1. The row is x.
_MOVES = ((0, 0), (-1, 0), (0, 1), (1, 0), (0, -1))


class DarkRoom(GoalBoard):
    """Algorithm Distillation's room. From its centre, find the goal cell, which pays 1 for each step that ends on it.

    Args:
        size: Cells per side. The authors' hard room has 17.
        horizon: Steps per episode.
        view: How the cell is observed. See `Grid`. Some ports give its index, which is `one_hot` here.
        ends_on_goal: Reaching the goal ends the episode, as in the hard room.
    """

    name = "dark-room"
    moves = _MOVES
    reward_levels = (0.0, ON_GOAL)

    def __init__(
        self, *, size: int = 9, horizon: int = 20, view: View = "position", ends_on_goal: bool = False
    ) -> None:
        super().__init__(size, horizon, view)
        self.start, self.terminates = (size // 2, size // 2), ends_on_goal
        self._list_tasks(list(np.ndindex(size, size)))

    def blind_return(self) -> float:
        """Whatever a blind agent does, each step has one chance among all cells."""
        return min(self.horizon / self.size**2, 1 if self.terminates else self.horizon)


class DPTDarkRoom(GoalBoard):
    """DPT's room of 10 × 10 cells, entered at a corner. The last 20 of its 100 goals are the authors' test tasks.

    Args:
        horizon: Steps per episode.
        view: How the cell is observed. See `Grid`.
    """

    name = "dpt-dark-room"
    moves = ((1, 0), (-1, 0), (0, 1), (0, -1), (0, 0))
    reward_levels = (0.0, ON_GOAL)
    held_out = MappingProxyType({"cells": 20})

    def __init__(self, *, horizon: int = 100, view: View = "position") -> None:
        super().__init__(10, horizon, view)
        self._list_tasks(np.random.RandomState(0).permutation(list(np.ndindex(10, 10))).tolist())

    def blind_return(self) -> float:
        return self.horizon / self.size**2


class KeyToDoor(Board):
    """From a random cell, find the key and then the door. Each pays 1, and the door ends the episode.

    A task is the key's cell and the door's. The agent is not shown whether it has the key.

    Args:
        size: Cells per side.
        horizon: Steps per episode.
        view: How the cell is observed. See `Grid`.
    """

    name = "key-to-door"
    task_size = 4
    moves = _MOVES
    terminates = True
    reward_levels = (0.0, ON_GOAL)

    def __init__(self, *, size: int = 9, horizon: int = 50, view: View = "position") -> None:
        super().__init__(size, horizon, view)
        self._list_tasks([key + door for key, door in permutations(np.ndindex(size, size), 2)])

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        key, door = self._cell(tasks.view(-1, 2, 2)).unbind(dim=1)
        start = stream.integers(torch.full_like(key, self.size), 2).to(tasks)
        return self._begin(start, key=key, door=door, has_key=torch.zeros_like(key, dtype=torch.bool))

    def step(self, action: Tensor) -> TensorDict:
        moved, had_key = self._move(action), self.state["has_key"]
        found = moved["cell"] == self.state["door"].where(had_key, self.state["key"])
        self.state = self.state | {"has_key": had_key | found}
        outcome = {"reward": found.to(action), "terminated": found & had_key, "success": found & had_key}
        return TensorDict(moved | outcome, batch_size=[len(action)])

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        return self._towards(tasks[:, 2:].where(self.state["has_key"][:, None], tasks[:, :2]))

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor:
        legs = torch.stack([tasks[:, :2] - self._positions(starts), tasks[:, 2:] - tasks[:, :2]], dim=1)
        return (legs.abs().sum(dim=-1).clamp(min=1).cumsum(dim=1) <= self.horizon).sum(dim=1).to(tasks)

    def blind_return(self) -> float | None:
        """A blind agent does best to enter a new cell at every step, for as long as there is one."""
        cells, steps = self.size**2, self.horizon
        return steps / cells + steps * (steps - 1) / 2 / (cells * (cells - 1)) if steps < cells else None
