"""A ring of transitions for each task, from which one lookup draws a whole batch.

TorchRL would need a buffer for each task, which takes longer than an update: see `benchmarks/torchrl_parts.py`.

Shapes: K tasks, M tasks of a batch, B rows per task, W numbers per row.
"""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.batches import batch_of
from lit_metarl.core.distributed import own_share
from lit_metarl.core.needs import LearningAgent
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import as_bytes, pixel_count
from lit_metarl.data.buffers.packing import take_pixels, unpack
from lit_metarl.data.datasets.files.episodes import Shape

_ROWS_AT_ONCE = 16_384


def consecutive(sizes: Tensor, rows: int, stream: Stream) -> Tensor:
    """(M,) -> (M, rows) places from a random one on. They pass the end only where there are fewer than `rows`."""
    return stream.integers((sizes - rows + 1).clamp(min=1), 1) + torch.arange(rows, device=sizes.device)


def draw_tasks(
    tasks: int, size: int, method: LearningAgent, step: int, *, evenly: bool = False
) -> tuple[Tensor, Stream]:
    """This rank's share of a batch of that `size` among so many tasks, and the stream for their rows.

    They are drawn with replacement, unless the tasks are to take them `evenly`.
    """
    share, device = own_share(size), method.device
    if evenly:
        chosen = torch.arange(size, device=device) % tasks
    else:
        stream = Stream(method.seed, "tasks", step, device=device)
        chosen = stream.integers(torch.full([1], tasks, device=device), size)[0]
    return chosen[share], Stream(method.seed, "rows", step, device=device, share=(share, size))


class ReplayBuffer:
    """Keeps the latest `capacity` rows of each of K tasks, in tables that grow with them."""

    def __init__(self, spec: Spec, tasks: int, capacity: int) -> None:
        self._shape, self._images, self._capacity = Shape(*spec.sizes), as_bytes(spec.images), capacity
        #: Each is (K, room, ...).
        self._tables = {"rows": torch.zeros(tasks, 1, self._shape.without(self._images).width + 1)}
        if self._images:
            self._tables["pixels"] = torch.zeros(tasks, 1, 2, pixel_count(self._images), dtype=torch.uint8)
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
        self._add(tasks, *take_pixels(rows, self._shape, self._images) if self._images else [rows])

    def _add(self, tasks: Tensor, *parts: Tensor) -> None:
        if len(self._added) == 1 and (first := self.added) + len(tasks) <= self._tables["rows"].shape[1] > 1:
            # One task's rows need no sorting, which would take longer than the step that they come from.
            for table, part in zip(self._tables.values(), parts, strict=True):
                table[0, first : first + len(part)] = part
            self._added = self._added.to(tasks.device) + len(tasks)
            return
        tasks, order = tasks.sort(stable=True)
        counts, before = tasks.bincount(minlength=len(self._added)), self._added.to(tasks.device)
        # Each row's number among all that its task has ever had.
        numbers = torch.arange(len(tasks), device=tasks.device) + (before + counts - counts.cumsum(dim=0))[tasks]
        self._added = before + counts
        needed, latest = int(self.sizes.max()), numbers >= self._added[tasks] - self._capacity
        for name, part in zip(self._tables, parts, strict=True):
            table = self._tables[name].to(part)
            if (room := table.shape[1]) < needed:
                grown = part.new_zeros(len(table), min(2 * needed, self._capacity), *part.shape[1:])
                grown[:, :room], table = table, grown
            table[tasks[latest], numbers[latest] % self._capacity] = part[order[latest]]
            self._tables[name] = table

    def sample(self, tasks: Tensor, rows: int, stream: Stream, *, ordered: bool = False) -> TensorDict:
        """(M,) tasks -> (M, B) transitions, masked for a task that has none.

        They are drawn uniformly and with replacement, or are `ordered`: consecutive, from a random one on.
        """
        tasks = tasks.to(self._added.device)
        added = self._added.index_select(0, tasks)
        sizes = added.clamp(1, self._capacity)
        if ordered:
            places = ((added - sizes)[:, None] + consecutive(sizes, rows, stream)) % sizes[:, None]
        else:
            places = stream.integers(sizes, rows)
        flat = places.add(tasks.unsqueeze(1), alpha=self._tables["rows"].shape[1]).view(-1)
        drawn = (table.flatten(end_dim=1).index_select(0, flat) for table in self._tables.values())
        shaped = (part.view(*places.shape, *part.shape[1:]) for part in drawn)
        return self._named(added.bool().unsqueeze(1).expand_as(places), *shaped)

    def everything(self, task: int) -> TensorDict:
        """(any,), in the order of their places. That is oldest first until the ring has wrapped round."""
        rows, *pixels = (table[task, : int(self.sizes[task])] for table in self._tables.values())
        return self._named(torch.ones_like(rows[:, 0], dtype=torch.bool), rows, *pixels)

    def _named(self, mask: Tensor, rows: Tensor, pixels: Tensor | None = None) -> TensorDict:
        columns = unpack(rows, self._shape, self._images, pixels)
        return batch_of(columns | {"terminated": rows[..., -1].bool(), "mask": mask}, mask.shape)

    def state_dict(self) -> dict[str, Any]:
        """Only the filled rows, task after task. They are joined on the host, as a GPU may have no room for a copy."""
        sizes, filled = self.sizes.tolist(), {}
        for name, table in self._tables.items():
            filled[name] = torch.empty(sum(sizes), *table.shape[2:], dtype=table.dtype)
            for part, rows in zip(filled[name].split(sizes), table, strict=True):
                part.copy_(rows[: len(part)])
        return filled | {"sizes": self.sizes, "added": self._added}

    def load_state_dict(self, state: dict[str, Any], like: Tensor) -> None:
        sizes, added = state["sizes"].cpu(), state["added"].cpu()
        # Oldest first and into their old places, which also works if the capacity has changed.
        self._added = (added - sizes).where(sizes == self._capacity, 0)
        places = torch.arange(int(sizes.sum())).split(sizes.tolist())
        order = torch.cat([own.roll(-count) for own, count in zip(places, added.tolist(), strict=True)])
        room, owners = max(min(int(sizes.max()), self._capacity), 1), torch.repeat_interleave(sizes)
        for name, table in self._tables.items():
            dtype = like.dtype if table.is_floating_point() else table.dtype
            self._tables[name] = like.new_zeros(len(sizes), room, *table.shape[2:], dtype=dtype)
        for tasks, piece in zip(owners.split(_ROWS_AT_ONCE), order.split(_ROWS_AT_ONCE), strict=True):
            self._add(tasks.to(like.device), *(state[name][piece].to(table) for name, table in self._tables.items()))
