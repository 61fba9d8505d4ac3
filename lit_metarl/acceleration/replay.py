"""A function that is recorded once for arguments of one outline, and then replayed without its Python."""

from collections.abc import Callable
from copy import copy
from typing import Any

import torch
from torch import Tensor, nn

from lit_metarl.acceleration.matmul import plain_products
from lit_metarl.acceleration.rehearsal import HostRoundTrip, NoRoundTrips, undone
from lit_metarl.acceleration.tape import Tape
from lit_metarl.acceleration.trees import Leaves, put_together, taken_apart
from lit_metarl.core.random import Stream

#: From a function of no arguments that gives a list of tensors, to a faster one. Those tensors may be reused.
Backend = Callable[[Callable[[], list[Tensor]]], Callable[[], list[Tensor]]]


class Unrecordable(Exception):
    """What a function does depends on more than the outline of its arguments."""


class Replay:
    """`function` takes the tape, and then the arguments. It may change their networks and optimisers in place."""

    def __init__(
        self, function: Callable[..., Any], outline: Any, leaves: Leaves, tape: Tape, backend: Backend
    ) -> None:
        # One layout, whichever arguments came first, since it decides the order of sums.
        self._inputs = [tensor.clone(memory_format=torch.contiguous_format) for tensor in leaves.tensors]
        self.tape = tape
        self._streams = [_fork(stream) for stream in leaves.streams]

        def call() -> list[Tensor]:
            streams = (tape.stream(lambda _, at=at: self._streams[at]) for at in range(len(self._streams)))  # type: ignore[misc]
            result = function(tape, *put_together(outline, iter(self._inputs), streams))
            self._outline = taken_apart(result, found := Leaves([], [], []))
            # A result that is an argument, or another result, needs no copy of its own.
            known = {id(tensor): at for at, tensor in enumerate(self._inputs)}
            fresh = {id(tensor): tensor for tensor in found.tensors if id(tensor) not in known}
            known |= {key: at for at, key in enumerate(fresh, start=len(self._inputs))}
            self._sources = [known[id(tensor)] for tensor in found.tensors]
            return list(fresh.values())

        with undone(lambda: _state_of(leaves.objects), tape.device), plain_products():
            try:
                with NoRoundTrips():  # This finds out what it draws, and lets optimisers create their state.
                    call()
            except (HostRoundTrip, TypeError) as error:
                raise Unrecordable(str(error)) from error
            tape.rewind()
            self._run = backend(call)

    def __call__(self, leaves: Leaves, update: int, *, lasting: bool = True) -> Any:
        """Unless they are to be `lasting`, the next call writes over the results."""
        with torch.no_grad():
            torch._foreach_copy_(self._inputs, leaves.tensors)
            self._streams = leaves.streams
            self.tape.fill(update)
            tensors = leaves.tensors + [tensor.clone() if lasting else tensor for tensor in self._run()]
        return put_together(self._outline, map(tensors.__getitem__, self._sources), iter(()))


def _fork(stream: Stream) -> Stream:
    """Draws the same numbers, and leaves them to be drawn."""
    other = copy(stream)
    other.generator, other.log = stream.generator.clone_state(), None
    return other


def _state_of(objects: list[Any]) -> list[Tensor]:
    networks = nn.ModuleList(own for own in objects if isinstance(own, nn.Module))
    states = [state for own in objects if isinstance(own, torch.optim.Optimizer) for state in own.state.values()]
    others = [part for state in (*states, *map(vars, networks)) for part in state.values() if torch.is_tensor(part)]
    return [*networks.parameters(), *networks.buffers(), *others]
