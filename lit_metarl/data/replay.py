"""A ring of transitions for each task. Shapes: K tasks, M slots, B rows per slot, W numbers per row."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.data.episodes import Shape
from lit_metarl.runtime.random import Stream


def pack(transitions: TensorDict) -> Tensor:
    """(...) -> (..., W): the columns of an episode file, then `terminated`."""
    parts = [transitions[key] for key in ("observation", "action", "reward", "next_observation", "terminated")]
    return torch.cat([part.reshape(*transitions.shape, -1) for part in parts], dim=-1)


class ReplayBuffer:
    """Keeps the latest `capacity` rows of each of K tasks, in one table that grows with them."""

    def __init__(self, shape: Shape, tasks: int, capacity: int) -> None:
        self._shape, self._capacity = shape, capacity
        self._rows = torch.empty(tasks, 0, shape.width + 1)
        self._added = torch.zeros(tasks, dtype=torch.long)

    @property
    def sizes(self) -> Tensor:
        """(K,)."""
        return self._added.clamp(max=self._capacity)

    def add(self, tasks: Tensor, rows: Tensor) -> None:
        """Take in (any, W) rows of the (any,) tasks, oldest first."""
        tasks, order = tasks.sort(stable=True)
        counts, before = tasks.bincount(minlength=len(self._added)), self._added.to(tasks.device)
        # Each row's number among all that its task has ever had.
        numbers = torch.arange(len(tasks), device=tasks.device) + (before + counts - counts.cumsum(dim=0))[tasks]
        self._added = before + counts
        if (room := self._rows.shape[1]) < (needed := int(self.sizes.max())):
            grown = rows.new_empty(len(self._rows), min(2 * needed, self._capacity), rows.shape[1])
            grown[:, :room] = self._rows
            self._rows = grown
        latest = numbers >= self._added[tasks] - self._capacity
        self._rows[tasks[latest], numbers[latest] % self._capacity] = rows[order[latest]]

    def sample(self, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        """(M,) tasks -> (M, B) transitions, uniformly and with replacement."""
        places = tasks[:, None] * self._rows.shape[1] + stream.integers(self.sizes[tasks], rows)
        drawn = self._rows.flatten(end_dim=1).index_select(0, places.flatten()).unflatten(0, places.shape)
        columns = {name: drawn[..., where] for name, where in self._shape.columns.items()}
        return TensorDict(columns | {"terminated": drawn[..., -1] > 0}, batch_size=places.shape)

    def state_dict(self) -> dict[str, Any]:
        """Only the filled rows, task after task."""
        filled = torch.cat([rows[:size] for rows, size in zip(self._rows, self.sizes.tolist(), strict=True)])
        return {"rows": filled, "sizes": self.sizes, "added": self._added}

    def load_state_dict(self, state: dict[str, Any], like: Tensor) -> None:
        sizes, added = state["sizes"], state["added"]
        # Oldest first and into their old places, which also works if the capacity has changed.
        self._added = (added - sizes).where(sizes == self._capacity, 0)
        parts = state["rows"].split(sizes.tolist())
        rows = torch.cat([part.roll(-count, dims=0) for part, count in zip(parts, added.tolist(), strict=True)])
        self.add(torch.repeat_interleave(sizes).to(like.device), rows.to(like))
