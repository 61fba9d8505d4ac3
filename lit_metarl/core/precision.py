"""Which products are made in less than fp32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import torch

hidden_type: ContextVar[torch.dtype | None] = ContextVar("hidden_type", default=None)


@contextmanager
def hidden_layers_alone_in_autocast(device: torch.device) -> Iterator[None]:
    """Narrow any autocast to the products between hidden layers, where nearly all arithmetic lies.

    Observations, values and losses need more than its eight bits. It would also go on using its copies of
    the weights after an optimiser's step.
    """
    if not torch.is_autocast_enabled(device.type):
        yield
        return
    token = hidden_type.set(torch.get_autocast_dtype(device.type))
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        hidden_type.reset(token)


def narrowed(device: torch.device) -> AbstractContextManager[object]:
    """The autocast that a network's products between hidden layers are made in, if there is one."""
    dtype = hidden_type.get()
    return nullcontext() if dtype is None else torch.autocast(device.type, dtype, cache_enabled=False)


def layer_types(layers: int, usual: torch.dtype) -> list[torch.dtype]:
    """What each layer of a network multiplies in."""
    return [usual if index in (0, layers - 1) else hidden_type.get() or usual for index in range(layers)]
