"""Decides what a run replays, and from which update on.

The choice follows from the run's settings and the update's number, and never from a clock, a cache or `max_steps`.
So a run that is resumed or extended makes every update in the same way as an unbroken one.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sized
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from lit_metarl.acceleration.native.compiler import check_compiler
from lit_metarl.acceleration.native.recording import compiled
from lit_metarl.acceleration.neighbours import MOST_NEIGHBOURS, Neighbours, meet_neighbours
from lit_metarl.acceleration.outsiders import Outsiders
from lit_metarl.acceleration.recordings import Recordings
from lit_metarl.acceleration.replay import Backend
from lit_metarl.acceleration.strides import Strides
from lit_metarl.acceleration.tape import Tape, UpdateNumber
from lit_metarl.acceleration.traced import traced
from lit_metarl.acceleration.work import seconds_per_update
from lit_metarl.core.distributed import gather_objects, largest
from lit_metarl.core.errors import InputError
from lit_metarl.core.needs import Experience
from lit_metarl.core.process.console import console
from lit_metarl.core.repeating import Repeater
from lit_metarl.learners.base import Metrics

Result = TypeVar("Result")
#: A run compiles once it has trained for about as long as that takes, but not within its first updates.
_PLAIN_SECONDS, _PLAIN_UPDATES = 2, 10
#: Of one environment within a rollout.
_MOST_TRIALS = 3


def first_fast_update(method: Any, data: Any) -> int:
    return max(math.ceil(_PLAIN_SECONDS / seconds_per_update(method, data)), _PLAIN_UPDATES)


class FastPath(Repeater):
    """`capture` and `compile` are the settings of `Graphs`."""

    def __init__(self, trainer: Any, capture: bool | None, compile: bool | None) -> None:
        self._trainer, self._method, data = trainer, trainer.lightning_module, trainer.datamodule
        self._asked, self._compile = bool(capture or compile), compile
        self._on_gpu = trainer.strategy.root_device.type == "cuda"
        if self._asked and trainer.world_size > 1 and (self._on_gpu or compile is False):
            raise InputError("Several devices replay only compiled code on CPUs. Leave the graphs settings out.")
        #: The first update that may be replayed.
        self._first: float = 0 if self._asked else math.inf
        if not self._asked and capture is None and self._pays():
            self._first = first_fast_update(self._method, data)
        self._outsiders, self._strides = Outsiders(trainer), Strides(trainer)
        self._objection, self._callbacks_have_run = self._outsiders.objection(), True
        self._recordings: Recordings | None = None
        self._parameters = list(self._method.parameters())
        self._neighbours: Neighbours | None = None

    def close(self) -> None:
        if self._neighbours:
            self._neighbours.close()

    def _pays(self) -> bool:
        if self._on_gpu:
            return self._trainer.world_size == 1
        return self._compile is None and self._trainer.precision in ("32-true", "64-true")

    def _open_recordings(self) -> Recordings | None:
        """None while the run is on the plain path."""
        if self._method.updates < self._first or (self._recordings and self._recordings.busy):
            return None
        if self._callbacks_have_run and not self._asked:
            self._callbacks_have_run = False
            if self._objection or self._outsiders.have_interfered():
                self._stay_plain(self._objection or "a callback has changed what a recording would hold fixed")
                return None
        if self._recordings is None:
            if (backend := self._choose_backend()) is None:
                self._first = math.inf
                return None
            strict = self._asked or self._trainer.world_size > 1
            self._recordings = Recordings(self._method, backend, self._outsiders, strict=strict)
        return self._recordings

    def _stay_plain(self, reason: str) -> None:
        self._first, self._recordings = math.inf, None
        if self._trainer.is_global_zero:
            console(stderr=True).print(f"This run goes on without the fast path, as {reason}.")

    def _choose_backend(self) -> Backend | None:
        device = self._method.device
        if self._on_gpu or self._compile is False:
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

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        def taped(tape: Tape, *own: Any) -> Result:
            self._method.set_updates(UpdateNumber(tape))
            return function(*own)

        if (recordings := self._open_recordings()) and callable(replay := recordings.find(function, taped, arguments)):
            return replay()
        return function(*arguments)

    def update(self, method: Any, batch: Sized) -> Metrics:
        if not (recordings := self._open_recordings()) or not (self._asked or self._will_recur(batch)):
            return method.make_update(batch)
        replay = recordings.find(_update, _update, (method, self._trainer.optimizers, batch), trusted=method)
        if isinstance(replay, str):
            if self._asked:
                name = type(method).__name__
                raise InputError(f"{name}'s update cannot be recorded, as {replay}. Turn graphs.capture off.")
            return method.make_update(batch)
        metrics, gradients = replay(lasting=False)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        self._strides.count_update()
        return {name: value.clone() for name, value in metrics.items()}

    def _will_recur(self, batch: Sized) -> bool:
        """Where episodes end early, a rollout's trials vary in number and length. Only a few shapes are recorded."""
        data = self._trainer.datamodule
        if not isinstance(batch, Experience) or not data.family.terminates:
            return True
        _, trials, steps = batch.trials.shape
        rare = trials > _MOST_TRIALS or steps < data.episodes * data.spec.horizon
        return not largest([rare], self._method.device)[0]  # Ranks on different paths would round differently.

    def stride(self, first: Sized) -> Iterator[Sized]:
        # Callbacks have a turn before and after each step of Lightning's, and none within it.
        self._callbacks_have_run = True
        yield first
        if self._recordings:
            yield from self._strides.further_batches()
        self._callbacks_have_run = True


def _update(tape: Tape, method: Any, optimisers: Any, batch: Sized) -> tuple[Metrics, list[Tensor | None]]:
    method.prepare(tape.update)
    method.drop_gradients()
    for name, own in method.trainables().items():
        if own.decay_updates is not None or own.warm_up_updates:
            rate = tape.scalar(own.rate_at)
            method.set_rate(name, rate.float() if rate.is_cuda else rate)  # CUDA's Adam takes no other type.
    return method.update_as(UpdateNumber(tape), batch), [parameter.grad for parameter in method.parameters()]
