"""What every run gets without asking."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch import nn

from lit_metarl.acceleration.fast_path import FastPath
from lit_metarl.acceleration.memory import keep_freed_memory
from lit_metarl.acceleration.networks import fused_networks
from lit_metarl.acceleration.threads import throttle_spinning
from lit_metarl.acceleration.work import batch_work
from lit_metarl.core.repeating import repeater

#: Weights times rows of a batch. Below this, an update's products are too short to share among threads.
_LEAST_SHARED_WORK = 10**9


def _is_small(method: nn.Module, data: LightningDataModule) -> bool:
    """It follows from the settings and never from the machine's load, since the number of threads decides rounding."""
    work = batch_work(method, data)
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


@contextmanager
def replaying(trainer: Any) -> Iterator[None]:
    """From when the optimisers exist, until training ends."""
    graphs = next((own for own in trainer.callbacks if getattr(own, "section", None) == "graphs"), None)
    token = repeater.set(path := FastPath(trainer, *(getattr(graphs, name, None) for name in ("capture", "compile"))))
    try:
        yield
    finally:
        repeater.reset(token)
        path.close()
