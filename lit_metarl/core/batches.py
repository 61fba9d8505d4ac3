"""TensorDicts for work that is done at every step. There, their own checks take longer than the step's maths."""

from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDict


def batch_of(tensors: dict[Any, Any], shape: tuple[int, ...]) -> TensorDict:
    """Of tensors that are known to begin with that shape."""
    return TensorDict._new_unsafe(tensors, torch.Size(shape), nested=False)


def stacked(steps: list[TensorDict]) -> TensorDict:
    """(N,) each -> (N, steps)."""
    first = steps[0]
    if len(steps) == 1:
        return batch_of({key: part.unsqueeze(1) for key, part in first.items()}, (len(first), 1))
    columns = {key: torch.stack([step[key] for step in steps], dim=1) for key in first.keys()}  # noqa: SIM118
    return batch_of(columns, (len(first), len(steps)))


def extended(batch: TensorDict, *others: Mapping[Any, Any]) -> TensorDict:
    """A new one with the entries of all. Later ones replace earlier ones."""
    entries = dict(batch.items())
    for other in others:
        entries.update(other.items())
    return batch_of(entries, batch.shape)
