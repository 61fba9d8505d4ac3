"""Decides what a run replays, and from which update on.

The choice follows from the run's settings and the update's number, and never from a clock, a cache or `max_steps`.
So a run that is resumed or extended makes every update in the same way as an unbroken one.
"""

import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sized
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from lit_metarl.acceleration.native.compiler import check_compiler
from lit_metarl.acceleration.native.recording import compiled
from lit_metarl.acceleration.neighbours import MOST_NEIGHBOURS, Neighbours, meet_neighbours
from lit_metarl.acceleration.outsiders import Outsiders, is_ours
from lit_metarl.acceleration.replay import Backend, Replay, Unrecordable
from lit_metarl.acceleration.strides import Strides
from lit_metarl.acceleration.tape import Tape, UpdateNumber
from lit_metarl.acceleration.traced import traced
from lit_metarl.acceleration.trees import Leaves, taken_apart
from lit_metarl.acceleration.work import seconds_per_update
from lit_metarl.core.distributed import gather_objects
from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.repeating import Repeater
from lit_metarl.learners.base import Metrics

Result = TypeVar("Result")
#: A run compiles once it has trained for about as long as that takes, but not within its first updates.
_PLAIN_SECONDS, _PLAIN_UPDATES = 2, 10
#: For each function.
_MOST_REPLAYS = 16


def first_fast_update(method: Any, data: Any) -> int:
    return max(math.ceil(_PLAIN_SECONDS / seconds_per_update(method, data)), _PLAIN_UPDATES)


class FastPath(Repeater):
    """`capture` and `compile` are the settings of `Graphs`."""

    def __init__(self, trainer: Any, capture: bool | None, compile: bool | None) -> None:
        self._trainer, self._method, data = trainer, trainer.lightning_module, trainer.datamodule
        self._asked, self._compile = bool(capture or compile), compile
        self._first = 0 if self._asked else first_fast_update(self._method, data)
        self._outsiders, self._strides = Outsiders(trainer), Strides(trainer)
        # All ranks must take the same path, and a hook may be on only one.
        self._on = self._asked or (
            capture is None and self._pays() and all(gather_objects(self._outsiders.allow_replays()))
        )
        # Where trials end early, a batch is as long as its longest, and would seldom meet its recording.
        self._whole_updates = self._asked or not (data.kind == "OnPolicyDataModule" and data.family.terminates)
        self._backend: Backend | None = None
        self._neighbours: Neighbours | None = None
        #: Callbacks have a turn before and after each step of Lightning's, and none within its stride.
        self._checked = self._striding = False
        self._replays: dict[Callable[..., Any], deque[tuple[Any, Replay | None]]] = {}
        self._recording, self._parameters = False, list(self._method.parameters())
        if self._asked and trainer.world_size > 1 and (self._on_gpu() or compile is False):
            raise InputError("Several devices replay only compiled code on CPUs. Leave the graphs settings out.")

    def close(self) -> None:
        if self._neighbours:
            self._neighbours.close()

    def _on_gpu(self) -> bool:
        return self._trainer.strategy.root_device.type == "cuda"

    def _pays(self) -> bool:
        if self._on_gpu():
            return self._trainer.world_size == 1
        return self._compile is None and self._trainer.precision in ("32-true", "64-true")

    def _is_on(self) -> bool:
        if not self._on or self._recording or self._method.updates < self._first:
            return False
        if not (self._checked or self._striding):
            self._on, self._checked = self._asked or not self._outsiders.have_interfered(), True
        if self._on and self._backend is None:
            self._backend = self._choose_backend()
            self._on = self._backend is not None
        return self._on

    def _choose_backend(self) -> Backend | None:
        device = self._method.device
        if self._on_gpu() or self._compile is False:
            return partial(traced, device=device, backend="inductor" if self._compile else None)
        # Ranks that rounded differently would drift apart.
        if not (faults := [fault for fault in gather_objects(check_compiler()) if fault]):
            if self._trainer.num_nodes == 1 < self._trainer.world_size <= MOST_NEIGHBOURS:
                self._neighbours = meet_neighbours()
            return partial(compiled, group=self._neighbours or torch.distributed)
        if self._compile:
            raise InputError(f"graphs.compile needs a C++ compiler, but {faults[0]}")
        if self._asked and self._trainer.world_size == 1:
            return partial(traced, device=device, backend=None)
        warnings.warn(f"Training goes on uncompiled, and so more slowly, as {faults[0]}", stacklevel=1)
        return None

    def _replayed(self, name: Any, function: Callable[..., Any], arguments: Any) -> Callable[..., Any] | None:
        outline, update = taken_apart(arguments, leaves := Leaves([], [], [])), self._method.updates
        known = self._replays.setdefault(name, deque(maxlen=_MOST_REPLAYS))
        for own, replay in known:
            if own == outline and (replay is None or replay.tape.holds_for(update)):
                return replay and partial(replay, leaves, update)
        known.appendleft((outline, replay := self._record(function, outline, leaves)))
        return replay and partial(replay, leaves, update)

    def _record(self, function: Callable[..., Any], outline: Any, leaves: Leaves) -> Replay | None:
        method, update = self._method, self._method.updates
        for own in leaves.objects:
            trusted = is_ours(own) or (own is method and function is _update)
            if not trusted or (isinstance(own, TaskFamily) and not own.in_torch):
                return None
        assert self._backend is not None
        self._recording = True
        try:
            return Replay(function, outline, leaves, Tape(update, next(method.parameters())), self._backend)
        except Unrecordable as error:
            if self._asked and function is _update:
                raise InputError(
                    f"{type(method).__name__}'s update cannot be recorded, as {error}. Turn graphs.capture off."
                ) from error
            return None
        except RuntimeError as error:  # The compiler's, or CUDA's.
            if self._asked or self._trainer.world_size > 1:
                raise
            warnings.warn(f"A part of training is not replayed, and so is slower: {error}", stacklevel=1)
            return None
        finally:
            self._recording = False
            method.prepare(update) if function is _update else method.set_updates(update)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        def call(tape: Tape, *own: Any) -> Result:
            self._method.set_updates(UpdateNumber(tape))
            return function(*own)

        replay = self._is_on() and self._replayed(function, call, arguments)
        return replay() if replay else function(*arguments)

    def update(self, method: Any, batch: Sized) -> Metrics:
        self._checked = False
        arguments = method, self._trainer.optimizers, batch
        if not (replay := self._whole_updates and self._is_on() and self._replayed(_update, _update, arguments)):
            return method.make_update(batch)
        metrics, gradients = replay(lasting=False)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        self._strides.count_update()
        return {name: value.clone() for name, value in metrics.items()}

    def further_batches(self) -> Iterator[Sized]:
        self._striding = True
        yield from self._strides.batches() if self._on and self._backend else ()
        self._checked = self._striding = False


def _update(tape: Tape, method: Any, optimisers: Any, batch: Sized) -> tuple[Metrics, list[Tensor | None]]:
    method.prepare(tape.update)
    method.drop_gradients()
    for name, own in method.trainables().items():
        if own.decay_updates is not None or own.warm_up_updates:
            rate = tape.scalar(own.rate_at)
            method.set_rate(name, rate.float() if rate.is_cuda else rate)  # CUDA's Adam takes no other type.
    return method.update_as(UpdateNumber(tape), batch), [parameter.grad for parameter in method.parameters()]
