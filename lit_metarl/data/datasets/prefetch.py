"""Getting logs to the device: the whole table if it fits, and else each batch ahead of its update."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.distributed import largest

#: Of the device's free memory. The rest is for activations, and for other runs on it.
_TABLE_SHARE = 0.5
_ROWS_AT_ONCE = 16_384


def table_fits(arrays: list[np.ndarray], device: torch.device) -> bool:
    """On every rank's device, so that they all take the same path."""
    size = sum(array.nbytes for array in arrays)
    too_large = device.type != "cuda" or size > _TABLE_SHARE * torch.cuda.mem_get_info(device)[0]
    return not largest([too_large], device)[0]


def copy_table(rows: np.ndarray, device: torch.device) -> Tensor:
    """A piece at a time, so that the host never holds a second copy."""
    table = torch.empty(rows.shape, dtype=torch.tensor(rows[:0]).dtype, device=device)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        table[start : start + _ROWS_AT_ONCE] = torch.tensor(rows[start : start + _ROWS_AT_ONCE])
    return table


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    """Only from pinned memory does a copy to a GPU leave the host free to go on."""
    return tensor.contiguous().pin_memory() if tensor.is_cpu and device.type == "cuda" else tensor


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    return pinned(tensor, device).to(device, non_blocking=device.type == "cuda")


class Prefetched:
    """Draws the next update's batch on a thread while this one's runs. `batch_at` must depend on the step alone."""

    def __init__(self, batch_at: Callable[[int], TensorDict], device: torch.device) -> None:
        self._batch_at, self._device = batch_at, device
        self._thread, self._ahead = ThreadPoolExecutor(1, "prefetch"), dict[int, Future[TensorDict]]()

    def _draw(self, step: int) -> TensorDict:
        with torch.cuda.device(self._device if self._device.type == "cuda" else -1):
            return cast(TensorDict, self._batch_at(step).apply(lambda part: pinned(part, self._device)))

    def __call__(self, step: int) -> TensorDict:
        due = self._ahead.get(step) or self._thread.submit(self._draw, step)
        self._ahead = {step + 1: self._thread.submit(self._draw, step + 1)}
        return cast(TensorDict, due.result().apply(lambda part: sent(part, self._device)))
