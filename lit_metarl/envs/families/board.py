"""What grids and rooms share: a square of cells with walls around it, and a hidden goal among them.

A cell's id is x × size + y. Shapes: N tasks, C cells, T steps.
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
from lit_metarl.envs.families.task_lists import fixed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ON_GOAL = 1.0
_LARGEST = 32
View = Literal["position", "centred", "one_hot"]


class Board(TaskFamily):
    """The agent moves by one cell per step, and sees only where it is. A task is one or more cells."""

    action_size = 5
    discrete = True
    has_success = in_torch = True
    check_tasks = False
    #: What each action adds to (x, y).
    moves: tuple[tuple[int, int], ...]

    def __init__(self, size: int, horizon: int, view: View) -> None:
        super().__init__(horizon)
        require_range(2, _LARGEST, size=size)
        require_choice("view", view, get_args(View))
        self.size, self.view = size, view
        self.observation_size = size**2 if view == "one_hot" else 2

    def _list_tasks(self, tasks: Sequence[Sequence[int]]) -> None:
        self._listed = np.array(tasks)
        self.task_lists, self.task_count = {"cells": fixed(self._listed)}, len(tasks)

    def as_tasks(self, parameters: Any) -> Tensor:
        tasks = super().as_tasks(parameters)
        for task in tasks[(tasks != tasks.round().clamp(0, self.size - 1)).any(dim=1)].tolist():
            raise InputError(f"{self.name}: has no cell {task}. Give whole numbers from 0 to {self.size - 1}.")
        return tasks

    def _begin(self, position: Tensor, **others: Tensor) -> Tensor:
        self._moves = position.new_tensor(self.moves)
        steps = torch.zeros(len(position), dtype=torch.long, device=position.device)
        self.state = {**others, "position": position, "steps": steps}
        return self._observe(position, self._cell(position))

    def _move(self, action: Tensor) -> dict[str, Tensor]:
        position = (self.state["position"] + action @ self._moves).clamp(0, self.size - 1)
        self.state = self.state | {"position": position, "steps": self.state["steps"] + 1}
        cell, truncated = self._cell(position), self.state["steps"] >= self.horizon
        return {"next_observation": self._observe(position, cell), "truncated": truncated, "cell": cell}

    def _towards(self, targets: Tensor) -> Tensor:
        """The first of the moves that end nearest to the (N, 2) targets."""
        distances = (self.state["position"][:, None] + self._moves - targets[:, None]).abs().sum(dim=-1)
        return torch.nn.functional.one_hot(distances.argmin(dim=1), self.action_size).to(targets)

    def _cell(self, position: Tensor) -> Tensor:
        return (position[..., 0] * self.size + position[..., 1]).long()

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

    def cell_observations(self) -> Tensor:
        positions = torch.cartesian_prod(*2 * [torch.arange(float(self.size))])
        return self._observe(positions, self._cell(positions))

    def neighbours(self) -> Tensor:
        """(C, A): the cell that each action leads to from each."""
        positions = torch.cartesian_prod(*2 * [torch.arange(self.size)])
        return self._cell((positions[:, None] + torch.tensor(self.moves)).clamp(0, self.size - 1))

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        # Paths share the lines between cells, so each is shifted a little.
        shifts = np.linspace(-0.3, 0.3, len(tasks) + 2)[1:-1]
        paths = self._positions(torch.cat([episodes["observation"][:, :1], episodes["next_observation"]], dim=1))
        for path, mask, task, colour, shift in zip(paths, episodes["mask"], tasks, colours, shifts, strict=True):
            axes.plot(*(path[: 1 + mask.sum()].numpy().T + shift), color=colour, linewidth=1.2)
            for (x, y), marker in zip(task.view(-1, 2).numpy()[::-1] + shift, "*P", strict=False):
                axes.scatter(x, y, color=colour, marker=marker, s=110, edgecolors="black", linewidths=0.5, zorder=3)
        limits, ticks = (-0.5, self.size - 0.5), range(self.size)
        axes.set(xlabel="x", ylabel="y", xlim=limits, ylim=limits, xticks=ticks, yticks=ticks, aspect="equal")


class GoalBoard(Board):
    """The task is a goal cell. Each step that ends on it pays 1, and any other the lower of the `reward_levels`."""

    task_size = 2
    start = (0, 0)
    reward_levels: tuple[float, float]

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        return self._begin(tasks.new_tensor(self.start).repeat(len(tasks), 1), goal=self._cell(tasks))

    def step(self, action: Tensor) -> TensorDict:
        moved = self._move(action)
        on_goal = moved["cell"] == self.state["goal"]
        outcome = {"reward": self._pay(on_goal, action), "terminated": on_goal & self.terminates, "success": on_goal}
        return TensorDict(moved | outcome, batch_size=[len(action)])

    def _pay(self, on_goal: Tensor, like: Tensor) -> Tensor:
        return like.new_full(on_goal.shape, self.reward_levels[0]).masked_fill(on_goal, ON_GOAL)

    def place(self, tasks: Tensor, observation: Tensor) -> Tensor:
        self._begin(self._positions(observation).clamp(0, self.size - 1), goal=self._cell(tasks))
        return torch.ones_like(tasks[:, 0], dtype=torch.bool)

    def reward_of(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        on_goal = (self._positions(logged["next_observation"]) == tasks[:, None]).all(dim=-1)
        return self._pay(on_goal, logged["reward"])

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        return (logged["reward"] - self.reward_of(tasks, logged)).abs()

    # What is known exactly

    def goal_prior(self) -> Tensor:
        goals = self._cell(torch.from_numpy(self._listed))
        return torch.zeros(self.size**2, dtype=torch.float64).index_fill(0, goals, 1 / len(goals))

    def likelihood(self, transition: TensorDict) -> Tensor:
        cell, reward = transition["cell"], transition["reward"]
        entered = cell[:, None] == torch.arange(self.size**2, device=cell.device)
        return (entered == (reward > 0)[:, None]).to(reward)

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor:
        missed = ((tasks - tasks.new_tensor(self.start)).abs().sum(dim=1) - 1).clamp(0, self.horizon)
        paid = (self.horizon - missed).clamp(max=1 if self.terminates else self.horizon)
        return missed * self.reward_levels[0] + paid * ON_GOAL

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        return self._towards(tasks)
