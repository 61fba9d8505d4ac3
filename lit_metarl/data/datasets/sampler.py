"""Reading rows of a cached table as transitions."""

import copy
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.data.buffers.packing import unpack
from lit_metarl.data.buffers.replay import consecutive
from lit_metarl.data.datasets.cache import Table
from lit_metarl.data.datasets.checks.survey import TERMINAL
from lit_metarl.data.datasets.options import ActionOptions
from lit_metarl.data.datasets.prefetch import copy_table, sent
from lit_metarl.data.datasets.scaling import ActionBounds


class Rescaled(NamedTuple):
    """Brings logged actions to [-1, 1], from their (A,) middle and half width."""

    middle: Tensor
    reach: Tensor

    def __call__(self, logged: Tensor) -> Tensor:
        return (logged - self.middle) / self.reach


class Encoded(NamedTuple):
    """Makes logged choices one-hot, from the (A,) column and value of each option."""

    columns: Tensor
    values: Tensor

    def __call__(self, logged: Tensor) -> Tensor:
        return (logged.index_select(-1, self.columns) == self.values).to(logged)


def own_actions(coding: ActionBounds | ActionOptions | None, logged_size: int) -> Rescaled | Encoded | None:
    """What turns logged actions into a family's, unless they are those already."""
    if isinstance(coding, ActionBounds):
        return Rescaled(torch.from_numpy(coding.middle), torch.from_numpy(coding.reach))
    if coding is None or coding.is_one_hot(logged_size):
        return None
    return Encoded(torch.from_numpy(coding.columns), torch.from_numpy(coding.values).float())


def in_own_units(
    columns: dict[str, Tensor], scale: Tensor | None, actions: Rescaled | Encoded | None, family: TaskFamily | None
) -> dict[str, Tensor]:
    """Logged columns, as a family would give them."""
    if scale is not None:
        for name in ("observation", "next_observation"):
            columns[name] = columns[name] * scale
    if actions is not None:
        columns["action"] = actions(columns["action"])
    if family is not None and family.sparse:
        columns["sparse_reward"] = family.sparse_reward(columns["reward"])
    return columns


class Sampler:
    """Draws transitions from a table, uniformly and with replacement within each task.

    Args:
        episode_limit: Unless its file says otherwise, an episode shorter than this ended in a terminal state.
            One that reached it was cut off by time, which is no terminal.
    """

    def __init__(
        self,
        table: Table,
        episode_limit: int,
        observation_scale: np.ndarray | None,
        actions: ActionBounds | ActionOptions | None,
        family: TaskFamily | None,
    ) -> None:
        self.table, self._actions, self._family = table, own_actions(actions, table.shape.action_size), family
        self._scale = None if observation_scale is None else torch.from_numpy(observation_scale)
        #: Where its transitions are, and the table's copy there, if it has one.
        self.device, self._copy = torch.device("cpu"), cast(list[Tensor] | None, None)
        self.terminal_below = episode_limit if family is None or family.terminates else 0
        spans = torch.zeros(max(table.spans) + 1, 2, dtype=torch.long)
        spans[list(table.spans)] = torch.tensor(list(table.spans.values()))
        self._firsts, self.counts = spans.unbind(dim=1)
        self._lengths = torch.from_numpy(table.lengths)
        self._starts = self._lengths.cumsum(dim=0) - self._lengths
        self._first_episodes = torch.searchsorted(self._starts, self._firsts.contiguous())
        self._episode_counts = torch.searchsorted(self._starts, self._firsts + self.counts) - self._first_episodes
        self.longest = table.longest_episode

    def on(self, device: torch.device) -> Self:
        """The same, with the table on that device. Places are still drawn on the host, so batches stay the same."""
        other = copy.copy(self)
        other.device, other._copy = device, [copy_table(array, device) for array in self.table.arrays]
        other._scale = None if self._scale is None else self._scale.to(device)
        other._actions = self._actions and type(self._actions)(*(part.to(device) for part in self._actions))
        return other

    def sample(self, tasks: Tensor, rows: int, stream: Stream, *, ordered: bool = False) -> TensorDict:
        """(N,) task indices -> (N, rows) transitions. If `ordered`, they are consecutive from a random one on."""
        counts = self.counts[tasks]
        places = consecutive(counts, rows, stream) % counts[:, None] if ordered else stream.integers(counts, rows)
        return self._at(self._firsts[tasks, None] + places)

    def sample_with_steps(self, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        """As `sample`, with each row's `step` within its episode."""
        indices = self.some_rows(tasks, rows, stream)
        steps = indices - self._starts[torch.searchsorted(self._starts, indices, right=True) - 1]
        return self._at(indices).set("step", sent(steps, self.device))

    def from_a_start(self, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        """(N,) -> (N, rows) from the start of an episode on."""
        chosen, firsts = self._some_episodes(tasks, 1, stream), self._firsts[tasks, None]
        return self._at(firsts + (self._starts[chosen] - firsts + torch.arange(rows)) % self.counts[tasks, None])

    def beginnings(self, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        """The same as a new agent meets them: masked from some row on.

        Lengths are uniform in their logarithm, since the first few steps are where the belief changes most.
        """
        drawn = self.from_a_start(tasks, rows, stream)
        lengths = ((rows + 1) ** stream.uniform(torch.empty(len(tasks), 1))).floor()
        return drawn.set("mask", sent(torch.arange(rows) < lengths, self.device))

    def episodes(self, tasks: Tensor, count: int, stream: Stream) -> TensorDict:
        """(N,) task indices -> (N, count, longest) whole episodes, masked, and with `truncated`."""
        chosen = self._some_episodes(tasks, count, stream)
        steps, last = torch.arange(self.longest), self._lengths[chosen][..., None] - 1
        rows = self._at(self._starts[chosen][..., None] + steps.minimum(last))
        return rows.update({"mask": steps <= last, "truncated": (steps == last) & ~rows["terminated"]})

    # By the table's own indices

    def some_rows(self, tasks: Tensor, count: int, stream: Stream) -> Tensor:
        """(N,) -> (N, count)."""
        return self._firsts[tasks, None] + stream.integers(self.counts[tasks], count)

    def episodes_of(self, task: int) -> np.ndarray:
        return int(self._first_episodes[task]) + np.arange(int(self._episode_counts[task]))

    def rows_at(self, episodes: Tensor, steps: Tensor) -> Tensor:
        return self._starts[episodes] + steps

    def in_episodes(self, rows: Tensor) -> TensorDict:
        """The transitions in those rows, with `truncated`."""
        episodes, steps = torch.searchsorted(self._starts, rows, right=True) - 1, self._at(rows)
        last = rows == self._starts[episodes] + self._lengths[episodes] - 1
        return steps.set("truncated", last & ~steps["terminated"])

    def returns(self) -> np.ndarray:
        """Of every episode, in the reward that the family is scored by."""
        column = self.table.shape.without(self.table.images).columns["reward"]
        rewards = torch.from_numpy(self.table.rows[:, column].astype(np.float64).ravel())
        scored = self._family.sparse_reward(rewards) if self._family and self._family.sparse else rewards
        return np.add.reduceat(scored.numpy(), self._starts.numpy())

    def own_actions(self, logged: Tensor) -> Tensor:
        return logged if self._actions is None else self._actions(logged)

    def _some_episodes(self, tasks: Tensor, count: int, stream: Stream) -> Tensor:
        return self._first_episodes[tasks, None] + stream.integers(self._episode_counts[tasks], count)

    def _at(self, indices: Tensor) -> TensorDict:
        if self._copy is None:
            drawn, *pixels = (torch.from_numpy(array.take(indices.numpy(), axis=0)) for array in self.table.arrays)
        else:
            indices = sent(indices, self.device)
            drawn, *pixels = (array[indices] for array in self._copy)
        columns = unpack(drawn, self.table.shape, self.table.images, *pixels)
        columns = in_own_units(columns, self._scale, self._actions, self._family)
        ends = drawn[..., -1]
        # In a family that never terminates, a logged terminal is a time limit under another name.
        terminal = (ends > 0) & (ends < self.terminal_below) | (ends == TERMINAL) & (self.terminal_below > 0)
        return TensorDict(columns | {"terminated": terminal, "mask": torch.ones_like(terminal)}, indices.shape)
