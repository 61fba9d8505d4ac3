"""Grid worlds: walk from the corner (0, 0) to a hidden goal cell, and stay there.

A cell's id is x × size + y, and its ring is max(x, y). Shapes: N tasks, C cells, T steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.core.tasks import Portion
from lit_metarl.envs.splits import SPLITS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Stay, up, right, down, left.
MOVES = ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0))
ELSEWHERE, ON_GOAL = -0.1, 1.0
_LARGEST = 32
View = Literal["position", "centred", "one_hot"]


class Grid(TaskFamily):
    """A square grid whose goals are split by ring. Each step that ends on the goal pays 1, any other -0.1.

    Args:
        size: Cells per side.
        horizon: Steps per episode.
        train_rings: The rings whose cells are training goals.
        val_rings: The rings of the validation goals.
        test_rings: The rings of the test goals. With none, the training goals are scored.
        view: How the cell is observed: as its `position` (x, y), as that `centred` on the grid and halved, or
            `one_hot`.
    """

    name = "grid"
    action_size = len(MOVES)
    task_size = 2
    discrete = True
    has_success = True
    check_tasks = False
    reward_levels = (ELSEWHERE, ON_GOAL)

    def __init__(
        self,
        *,
        size: int,
        horizon: int,
        train_rings: Sequence[int],
        val_rings: Sequence[int] = (),
        test_rings: Sequence[int] = (),
        view: View = "position",
    ) -> None:
        super().__init__(horizon)
        require_range(2, _LARGEST, size=size)
        rings = [*train_rings, *val_rings, *test_rings]
        if not train_rings or len(set(rings)) < len(rings) or not set(rings) <= set(range(1, size)):
            raise InputError(
                f"The grid's rings are {rings}. Name rings from 1 to {size - 1}, each once, and some for training."
            )
        require_choice("view", view, get_args(View))
        self.size, self.view = size, view
        self.observation_size = size**2 if view == "one_hot" else 2
        self._rings = dict(zip(SPLITS, (train_rings, val_rings, test_rings), strict=True))
        self._goals = np.array([cell for cell in np.ndindex(size, size) if max(cell) in rings])
        self.task_lists, self.task_count = {"cells": lambda count: self._goals}, len(self._goals)

    # Tasks

    def as_tasks(self, parameters: Any) -> Tensor:
        tasks = super().as_tasks(parameters)
        for task in tasks[(tasks != tasks.round().clamp(0, self.size - 1)).any(dim=1)].tolist():
            raise InputError(f"{self.name}: has no cell {task}. Give two whole numbers from 0 to {self.size - 1}.")
        return tasks

    def standard_split(self, task_list: str | None, count: int) -> dict[str, Portion | str]:
        rings = self._goals.max(axis=1)
        split = {name: np.flatnonzero(np.isin(rings, own)).tolist() for name, own in self._rings.items()}
        return {"val": split["val"], "test": split["test"] or "train"}

    # Moving

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        self._moves = tasks.new_tensor(MOVES)
        steps = torch.zeros(len(tasks), dtype=torch.long, device=tasks.device)
        self.state = {"goal": self._cell(tasks), "position": torch.zeros_like(tasks), "steps": steps}
        return self._observe(self.state["position"], torch.zeros_like(steps))

    def step(self, action: Tensor) -> TensorDict:
        position = (self.state["position"] + action @ self._moves).clamp(0, self.size - 1)
        self.state = self.state | {"position": position, "steps": self.state["steps"] + 1}
        cell = self._cell(position)
        on_goal = cell == self.state["goal"]
        outcome = {
            "next_observation": self._observe(position, cell),
            "reward": torch.full_like(position[:, 0], ELSEWHERE).masked_fill(on_goal, ON_GOAL),
            "terminated": torch.zeros_like(on_goal),
            "truncated": self.state["steps"] >= self.horizon,
            "success": on_goal,
            "cell": cell,
        }
        return TensorDict(outcome, batch_size=[len(action)])

    def _cell(self, position: Tensor) -> Tensor:
        return (position[:, 0] * self.size + position[:, 1]).long()

    def _observe(self, position: Tensor, cell: Tensor) -> Tensor:
        if self.view == "one_hot":
            return position.new_zeros(len(cell), self.size**2).scatter(1, cell[:, None], 1)
        return position / 2 - (self.size - 1) / 4 if self.view == "centred" else position

    def _positions(self, observation: Tensor) -> Tensor:
        """(..., S) -> (..., 2)."""
        if self.view == "one_hot":
            cell = observation.argmax(dim=-1)
            return torch.stack([cell // self.size, cell % self.size], dim=-1).to(observation)
        return (2 * observation + (self.size - 1) / 2 if self.view == "centred" else observation).round()

    def place(self, tasks: Tensor, observation: Tensor) -> Tensor:
        self.reset(tasks, Stream(0, "place", device=tasks.device))
        self.state = self.state | {"position": self._positions(observation).clamp(0, self.size - 1)}
        return torch.ones_like(tasks[:, 0], dtype=torch.bool)

    def reward_of(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        on_goal = (self._positions(logged["next_observation"]) == tasks[:, None]).all(dim=-1)
        return torch.full_like(logged["reward"], ELSEWHERE).masked_fill(on_goal, ON_GOAL)

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        return (logged["reward"] - self.reward_of(tasks, logged)).abs()

    # What is known exactly

    def cell_observations(self) -> Tensor:
        positions = torch.cartesian_prod(*2 * [torch.arange(float(self.size))])
        return self._observe(positions, self._cell(positions))

    def goal_prior(self) -> Tensor:
        goals = self._cell(torch.from_numpy(self._goals))
        return torch.zeros(self.size**2, dtype=torch.float64).index_fill(0, goals, 1 / len(goals))

    def likelihood(self, transition: TensorDict) -> Tensor:
        cell, reward = transition["cell"], transition["reward"]
        entered = cell[:, None] == torch.arange(self.size**2, device=cell.device)
        return (entered == (reward > 0)[:, None]).to(reward)

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor:
        missed = (tasks.sum(dim=1) - 1).clamp(max=self.horizon)
        return missed * ELSEWHERE + (self.horizon - missed) * ON_GOAL

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        """The move that ends nearest to the goal."""
        distances = (self.state["position"][:, None] + self._moves - tasks[:, None]).abs().sum(dim=-1)
        return torch.nn.functional.one_hot(distances.argmin(dim=1), len(MOVES)).to(tasks)

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        # Paths share the lines between cells, so each is shifted a little.
        shifts = np.linspace(-0.3, 0.3, len(tasks) + 2)[1:-1]
        for cells, goal, colour, shift in zip(episodes["cell"].numpy(), tasks.numpy(), colours, shifts, strict=True):
            x, y = np.divmod([0, *cells], self.size)
            axes.plot(x + shift, y + shift, color=colour, linewidth=1.2)
            x, y = goal + shift
            axes.scatter(x, y, color=colour, marker="*", s=110, edgecolors="black", linewidths=0.5, zorder=3)
        limits, ticks = (-0.5, self.size - 0.5), range(self.size)
        axes.set(xlabel="x", ylabel="y", xlim=limits, ylim=limits, xticks=ticks, yticks=ticks, aspect="equal")


class Grid5x5(Grid):
    """VariBAD's grid. All 21 goals are trained on and scored.

    Args:
        horizon: Steps per episode.
        view: How the cell is observed. See `Grid`.
    """

    name = "grid-5x5"

    def __init__(self, *, horizon: int = 15, view: View = "position") -> None:
        super().__init__(size=5, horizon=horizon, train_rings=(2, 3, 4), view=view)


class Grid7x7(Grid):
    """LDM's grid. The 18 training goals lie in rings 2 and 6, and the 27 test goals between them.

    Args:
        horizon: Steps per episode.
        view: How the cell is observed. See `Grid`.
    """

    name = "grid-7x7"

    def __init__(self, *, horizon: int = 30, view: View = "position") -> None:
        super().__init__(size=7, horizon=horizon, train_rings=(2, 6), test_rings=(3, 4, 5), view=view)
