"""What every run gets without asking."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from pytorch_lightning import LightningDataModule
from torch import nn

from lit_metarl.acceleration.memory import keep_freed_memory
from lit_metarl.acceleration.networks import fused_networks
from lit_metarl.acceleration.threads import throttle_spinning

#: Weights times rows of a batch. Below this, an update's products are too short to share among threads.
_LEAST_SHARED_WORK = 10**9


def _is_small(method: nn.Module, data: LightningDataModule) -> bool:
    """It follows from the settings and never from the machine's load, since the number of threads decides rounding."""
    tasks, *rows = (getattr(data, name, 0) for name in ("tasks_per_batch", "rows_per_task", "context_size"))
    work = sum(parameter.numel() for parameter in method.parameters()) * tasks * sum(rows)
    # A convolution uses each of its weights many times per row.
    convolves = any(isinstance(module, nn.Conv2d) for module in method.modules())
    return 0 < work < _LEAST_SHARED_WORK and not (
        convolves or getattr(getattr(data, "family", None), "threaded", False)
    )


@contextmanager
def accelerated(method: nn.Module, data: LightningDataModule, stage: str) -> Iterator[None]:
    with ExitStack() as stack:
        if stage == "fit":
            keep_freed_memory()
            # Further threads would gain nothing, and beside a busy process each product would wait for the slowest.
            if not {"OMP_NUM_THREADS", "MKL_NUM_THREADS"} & os.environ.keys() and _is_small(method, data):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
        throttle_spinning()
        stack.enter_context(fused_networks(method))
        yield
