"""The loaders that DataModules hand to Lightning. Being no DataLoaders, they get no samplers or workers."""

import time
from collections.abc import Callable, Iterator, Sized
from typing import Any

from pytorch_lightning import Trainer
from tensordict import TensorDict


class Updates:
    """An endless epoch whose next batch depends only on the trainer's step, so any step can resume it."""

    def __init__(self, trainer: Trainer, batch_at: Callable[[int], Sized]) -> None:
        self._trainer, self._batch_at = trainer, batch_at
        self.seconds = 0.0

    def __iter__(self) -> Iterator[Sized]:
        while True:
            started = time.perf_counter()
            batch = self._batch_at(self._trainer.global_step)
            self.seconds += time.perf_counter() - started
            yield batch

    def __len__(self) -> int:
        # Without a length Lightning reads one batch ahead, before the step has advanced.
        return 2**62

    # There is nothing to save. Having these tells Lightning that resuming mid-epoch is safe.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class OneBatch:
    """Lightning would take a list of one batch for a list of loaders."""

    def __init__(self, batch: TensorDict) -> None:
        self._batch = batch

    def __iter__(self) -> Iterator[TensorDict]:
        yield self._batch

    def __len__(self) -> int:
        return 1
