"""Several updates in one step of Lightning's loop, whose hooks take as long as a small compiled update."""

import math
from collections.abc import Iterator, Sized
from itertools import chain
from typing import Any

from lit_metarl.acceleration.outsiders import is_listened_to, is_ours
from lit_metarl.acceleration.work import seconds_per_update
from lit_metarl.core.distributed import gather_objects

#: Uncompiled. A signal is answered only between strides.
_LONGEST_SECONDS = 0.25


class Strides:
    """A stride ends wherever a callback has something to do, so that none can tell."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, method = trainer, trainer.lightning_module
        self._loop = trainer.fit_loop.epoch_loop
        longest = max(int(_LONGEST_SECONDS / seconds_per_update(method, trainer.datamodule)), 1)
        intervals = [getattr(callback, "interval", None) for callback in trainer.callbacks]
        ends = [longest, trainer.log_every_n_steps, method.check_every, *intervals]
        # Lightning would convert, validate or stop by the batch. To it, 1.0 is a whole epoch and 1 is one batch.
        limits = trainer.val_check_interval, trainer.limit_train_batches
        by_batch = trainer.precision != "32-true" or any(isinstance(own, int) or own != 1 for own in limits)
        watched = is_listened_to(trainer, "on_train_batch_start", "on_train_batch_end")
        if by_batch or watched or not (is_ours(method) and is_ours(trainer.datamodule)):
            ends = [1]
        # A callback may be on only one rank.
        self._ends = set(chain(*gather_objects([end for end in ends if isinstance(end, int) and end])))

    def count_update(self) -> None:
        """Advance `global_step`. The public way, a step of one of Lightning's optimisers, runs all their hooks."""
        progress = self._loop.manual_optimization.optim_step_progress
        progress.increment_ready()
        progress.increment_completed()

    def further_batches(self) -> Iterator[Sized]:
        trainer, step = self._trainer, self._trainer.global_step
        last = min(trainer.max_steps, *(math.ceil(step / end) * end for end in self._ends))
        for _, batch in zip(range(step, last), trainer.train_dataloader, strict=False):
            yield trainer.strategy.batch_to_device(batch) if trainer.lightning_module.on_gpu else batch
            # Lightning's loggers take their step from these, and its checkpoints keep them.
            self._loop.batch_progress.increment_by(1)
            self._loop._batches_that_stepped += 1
