"""Lists of tasks, and whether two tasks are the same. Shapes: P task parameters."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

#: From a count to (count, P) parameters.
TaskList = Callable[[int], np.ndarray]
#: A count, a fraction of all tasks, or the task indices themselves.
Portion = int | float | Sequence[int]
Pairs = list[tuple[int, int]]
#: As a share of each parameter's range.
_NEAR = 1e-5


def task_identities(tasks: Tensor) -> dict[int, str]:
    """From (all, P), a text for each task that is the same for two exactly if a simulator cannot tell them apart."""
    rounded = tasks.float().where(tasks.abs() > 1e-7 * tasks.abs().amax(dim=1, keepdim=True), 0)
    return {task: hashlib.blake2b(row.tobytes(), digest_size=8).hexdigest() for task, row in enumerate(rounded.numpy())}


def near_tasks(tasks: Tensor) -> Pairs:
    """Those of (all, P) that differ only as if written with fewer decimals."""
    scaled = tasks.double() / (tasks.amax(dim=0) - tasks.amin(dim=0)).clamp(min=1e-30)
    order = (scaled @ torch.arange(1, tasks.shape[1] + 1).double().sin()).argsort()  # It makes those neighbours.
    near = scaled[order].diff(dim=0).abs().amax(dim=1) < _NEAR
    return list(zip(order[:-1][near].tolist(), order[1:][near].tolist(), strict=True))
