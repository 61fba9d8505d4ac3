"""Reading rows of a cached table as transitions."""

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.data.cache import Table
from lit_metarl.data.episodes import Shape
from lit_metarl.data.replay import consecutive
from lit_metarl.data.units import ActionBounds
from lit_metarl.envs.family import TaskFamily
from lit_metarl.runtime.random import Stream


def as_transitions(
    rows: np.ndarray,
    shape: Shape,
    observation_scale: np.ndarray | None,
    action_bounds: ActionBounds | None,
    family: TaskFamily | None,
) -> dict[str, Tensor]:
    """(..., at least width) logged rows -> named columns, in the environment's own units."""
    packed = torch.from_numpy(rows)
    columns = {name: packed[..., where] for name, where in shape.columns.items()}
    if observation_scale is not None:
        for name in ("observation", "next_observation"):
            columns[name] = columns[name] * torch.from_numpy(observation_scale)
    if action_bounds is not None:
        columns["action"] = torch.from_numpy(action_bounds.rescale(columns["action"].numpy()))
    if family is not None and family.sparse:
        columns["sparse_reward"] = family.sparse_reward(columns["reward"])
    return columns


class Sampler:
    """Draws transitions from a table, uniformly and with replacement within each task.

    Args:
        episode_limit: An episode shorter than this ended in a terminal state. One that reached it was cut
            off by time, which is no terminal.
    """

    def __init__(
        self,
        table: Table,
        episode_limit: int,
        observation_scale: np.ndarray | None,
        action_bounds: ActionBounds | None,
        family: TaskFamily | None,
    ) -> None:
        self._table, self._reading = table, (table.shape, observation_scale, action_bounds, family)
        self.terminal_below = episode_limit if family is None or family.terminates else 0
        spans = torch.zeros(max(table.spans) + 1, 2, dtype=torch.long)
        spans[list(table.spans)] = torch.tensor(list(table.spans.values()))
        self._firsts, self.counts = spans.unbind(dim=1)

    def sample(self, tasks: Tensor, rows: int, stream: Stream, *, ordered: bool = False) -> TensorDict:
        """(N,) task indices -> (N, rows) transitions. If `ordered`, they are consecutive from a random one on."""
        counts = self.counts[tasks]
        places = consecutive(counts, rows, stream) % counts[:, None] if ordered else stream.integers(counts, rows)
        indices = self._firsts[tasks, None] + places
        drawn = self._table.rows.take(indices.numpy(), axis=0)
        columns = as_transitions(drawn, *self._reading)
        lengths = drawn[..., -1]
        columns["terminated"] = torch.from_numpy((lengths > 0) & (lengths < self.terminal_below))
        columns["mask"] = torch.ones(indices.shape, dtype=torch.bool)
        return TensorDict(columns, batch_size=indices.shape)
