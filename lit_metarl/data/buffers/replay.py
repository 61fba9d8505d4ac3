"""A ring of transitions for each task. Shapes: K tasks, M slots, B rows per slot, W numbers per row."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.distributed import own_share
from lit_metarl.core.needs import LearningAgent
from lit_metarl.core.random import Stream
from lit_metarl.data.datasets.files.episodes import Shape

_ROWS_AT_ONCE = 65_536


def pack(transitions: TensorDict) -> Tensor:
    """(...) -> (..., W): the columns of an episode file, then `terminated`."""
    parts = [transitions[key] for key in ("observation", "action", "reward", "next_observation", "terminated")]
    return torch.cat([part.reshape(*transitions.shape, -1) for part in parts], dim=-1)


def consecutive(sizes: Tensor, rows: int, stream: Stream) -> Tensor:
    """(M,) -> (M, rows) places from a random one on. They pass the end only where there are fewer than `rows`."""
    return stream.integers((sizes - rows + 1).clamp(min=1), 1) + torch.arange(rows, device=sizes.device)


def draw_slots(
    tasks: int, slots: int, method: LearningAgent, step: int, *, evenly: bool = False
) -> tuple[Tensor, Stream]:
    """This rank's slots of a batch among so many tasks, and the stream for their rows.

    They are drawn with replacement, unless the tasks are to take them `evenly`.
    """
    share, device = own_share(slots), method.device
    if evenly:
        chosen = torch.arange(slots, device=device) % tasks
    else:
        stream = Stream(method.seed, "tasks", step, device=device)
        chosen = stream.integers(torch.full([1], tasks, device=device), slots)[0]
    return chosen[share], Stream(method.seed, "rows", step, device=device, share=(share, slots))


class ReplayBuffer:
    """Keeps the latest `capacity` rows of each of K tasks, in one table that grows with them."""

    def __init__(self, shape: Shape, tasks: int, capacity: int) -> None:
        self._shape, self._capacity = shape, capacity
        self._rows = torch.zeros(tasks, 1, shape.width + 1)
        self._added = torch.zeros(tasks, dtype=torch.long)

    @property
    def sizes(self) -> Tensor:
        """(K,)."""
        return self._added.clamp(max=self._capacity)

    @property
    def added(self) -> int:
        """How many rows it has ever taken in."""
        return int(self._added.sum())

    def clear(self, tasks: Tensor) -> None:
        self._added = self._added.index_fill(0, tasks.to(self._added.device), 0)

    def add(self, tasks: Tensor, rows: Tensor) -> None:
        """Take in (any, W) rows of the (any,) tasks, oldest first."""
        tasks, order = tasks.sort(stable=True)
        counts, before = tasks.bincount(minlength=len(self._added)), self._added.to(tasks.device)
        # Each row's number among all that its task has ever had.
        numbers = torch.arange(len(tasks), device=tasks.device) + (before + counts - counts.cumsum(dim=0))[tasks]
        self._added, self._rows = before + counts, self._rows.to(rows)
        if (room := self._rows.shape[1]) < (needed := int(self.sizes.max())):
            grown = rows.new_zeros(len(self._rows), min(2 * needed, self._capacity), rows.shape[1])
            grown[:, :room] = self._rows
            self._rows = grown
        latest = numbers >= self._added[tasks] - self._capacity
        self._rows[tasks[latest], numbers[latest] % self._capacity] = rows[order[latest]]

    def sample(self, tasks: Tensor, rows: int, stream: Stream, *, ordered: bool = False) -> TensorDict:
        """(M,) tasks -> (M, B) transitions, masked for a task that has none.

        They are drawn uniformly and with replacement, or are `ordered`: consecutive, from a random one on.
        """
        tasks = tasks.to(self._added.device)
        sizes = self.sizes[tasks]
        if ordered:
            oldest = self._added[tasks] - sizes
            places = (oldest[:, None] + consecutive(sizes, rows, stream)) % sizes.clamp(min=1)[:, None]
        else:
            places = stream.integers(sizes.clamp(min=1), rows)
        places = tasks[:, None] * self._rows.shape[1] + places
        drawn = self._rows.flatten(end_dim=1).index_select(0, places.flatten()).unflatten(0, places.shape)
        return self._named(drawn, (sizes > 0)[:, None].expand_as(places))

    def everything(self, task: int) -> TensorDict:
        """(any,), in the order of their places. That is oldest first until the ring has wrapped round."""
        rows = self._rows[task, : int(self.sizes[task])]
        return self._named(rows, torch.ones_like(rows[:, 0], dtype=torch.bool))

    def _named(self, rows: Tensor, mask: Tensor) -> TensorDict:
        columns = {name: rows[..., where] for name, where in self._shape.columns.items()}
        return TensorDict(columns | {"terminated": rows[..., -1] > 0, "mask": mask}, batch_size=mask.shape)

    def state_dict(self) -> dict[str, Any]:
        """Only the filled rows, task after task. They are joined on the host, as a GPU may have no room for a copy."""
        sizes = self.sizes.tolist()
        filled = torch.empty(sum(sizes), self._rows.shape[2], dtype=self._rows.dtype)
        for part, rows in zip(filled.split(sizes), self._rows, strict=True):
            part.copy_(rows[: len(part)])
        return {"rows": filled, "sizes": self.sizes, "added": self._added}

    def load_state_dict(self, state: dict[str, Any], like: Tensor) -> None:
        sizes, added = state["sizes"].cpu(), state["added"].cpu()
        # Oldest first and into their old places, which also works if the capacity has changed.
        self._added = (added - sizes).where(sizes == self._capacity, 0)
        parts = state["rows"].split(sizes.tolist())
        rows = torch.cat([part.roll(-count, dims=0) for part, count in zip(parts, added.tolist(), strict=True)])
        self._rows = like.new_zeros(len(sizes), max(min(int(sizes.max()), self._capacity), 1), rows.shape[1])
        owners = torch.repeat_interleave(sizes)
        for tasks, piece in zip(owners.split(_ROWS_AT_ONCE), rows.split(_ROWS_AT_ONCE), strict=True):
            self.add(tasks.to(like.device), piece.to(like))
