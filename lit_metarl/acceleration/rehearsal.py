"""Calling a function only to watch it: nothing that it changes lasts, and no other rank notices."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

COLLECTIVES = (dist.all_reduce, dist.all_gather)


class HostRoundTrip(RuntimeError):
    """An operation that makes the host wait for the device."""


class _NoReading(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function in (Tensor.tolist, Tensor.numpy, Tensor.cpu):
            raise HostRoundTrip(f"it calls {function.__name__}")
        return pretend(function, *args) if function in COLLECTIVES else function(*args, **kwargs or {})


class NoRoundTrips(TorchDispatchMode):
    """Raises, on any device, at what would wait for a GPU: reading a value, or a shape that depends on one."""

    def __enter__(self) -> "NoRoundTrips":
        self._reading = _NoReading().__enter__()
        return super().__enter__()

    def __exit__(self, *raised: Any) -> None:
        super().__exit__(*raised)
        self._reading.__exit__(*raised)

    def __torch_dispatch__(self, operation: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        waits = not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(operation.tags)
        if operation.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put, torch.ops.aten.index_put_):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        if waits:
            raise HostRoundTrip(f"{operation} reads a tensor's values")
        return operation(*args, **kwargs or {})


def pretend(collective: Callable[..., Any], *arguments: Any) -> None:
    """As if every rank had this one's values. So a rank can record while the others wait in their replay."""
    if collective is dist.all_gather:
        for part in arguments[0]:
            part.copy_(arguments[1])


@contextmanager
def undone(state: Callable[[], list[Tensor]], device: torch.device) -> Iterator[None]:
    """Put back, in place, the tensors that `state` lists. New ones become 0, which is how an optimiser's start."""
    saved = {id(tensor): tensor.detach().clone() for tensor in state()}
    try:
        with torch.random.fork_rng([device] * (device.type == "cuda")):
            yield
    finally:
        for tensor in state():
            tensor.detach()[...] = saved.get(id(tensor), 0)
