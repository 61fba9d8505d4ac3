"""Several updates in one step of Lightning's loop, whose hooks take as long as a small compiled update."""

import math
from collections.abc import Iterator, Sized
from typing import Any

from lit_metarl.acceleration.outsiders import is_ours, listeners
from lit_metarl.acceleration.work import seconds_per_update

#: Uncompiled. A signal is answered only between strides.
_LONGEST_SECONDS = 0.25


class Strides:
    """A stride ends wherever a callback has something to do, so that none can tell."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, method = trainer, trainer.lightning_module
        self._progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        longest = max(int(_LONGEST_SECONDS / seconds_per_update(method, trainer.datamodule)), 1)
        intervals = [getattr(callback, "interval", None) for callback in trainer.callbacks]
        self._ends = [longest, trainer.log_every_n_steps, method.check_every, *intervals]
        self._ends = [end for end in self._ends if isinstance(end, int) and end]
        # Lightning would count, convert or validate by the batch.
        by_batch = trainer.precision != "32-true" or (trainer.val_check_interval, trainer.limit_train_batches) != (1, 1)
        by_batch |= any(isinstance(own, int) for own in (trainer.val_check_interval, trainer.limit_train_batches))
        watched = listeners(trainer, "on_train_batch_start", "on_train_batch_end")
        if by_batch or watched or not (is_ours(method) and is_ours(trainer.datamodule)):
            self._ends = [1]

    def count_update(self) -> None:
        """Advance `global_step`. The public way, a step of one of Lightning's optimisers, runs all their hooks."""
        self._progress.increment_ready()
        self._progress.increment_completed()

    def batches(self) -> Iterator[Sized]:
        trainer, step = self._trainer, self._trainer.global_step
        last = min(trainer.max_steps, *(math.ceil(step / end) * end for end in self._ends))
        for _, batch in zip(range(step, last), trainer.train_dataloader, strict=False):
            yield trainer.strategy.batch_to_device(batch) if trainer.lightning_module.on_gpu else batch
