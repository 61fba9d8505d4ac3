"""What the callbacks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import WeightAveraging

from lit_metarl.core.errors import require_range
from lit_metarl.core.settings import InConfig
from lit_metarl.data.base import TaskDataModule
from lit_metarl.methods.base import Method

Found = TypeVar("Found")


def find(trainer: Any, kind: type[Found]) -> Found | None:
    return next((callback for callback in trainer.callbacks if isinstance(callback, kind)), None)


def parts(trainer: Any) -> tuple[Method, TaskDataModule]:
    return trainer.lightning_module, trainer.datamodule


def starts_afresh(trainer: Trainer) -> bool:
    return trainer.global_step == 0 and trainer.ckpt_path is None


def record(trainer: Trainer, metrics: Mapping[str, float]) -> None:
    """Log at the current update. `self.log` would cost 0.3 ms a key, and number the row one too low."""
    for logger in trainer.loggers:
        logger.log_metrics(dict(metrics), step=trainer.global_step)
    trainer.callback_metrics.update({name: torch.tensor(value) for name, value in metrics.items()})


@contextmanager
def _saved_weights(trainer: Any) -> Iterator[None]:
    """Under Lightning's weight averaging, checkpoints hold the average. So that is what gets scored and drawn."""
    averaging = find(trainer, WeightAveraging)
    if averaging is None:
        yield
        return
    averaging.on_validation_epoch_start(trainer, trainer.lightning_module)
    try:
        yield
    finally:
        averaging.on_validation_epoch_end(trainer, trainer.lightning_module)


class Periodic(InConfig, Callback, ABC):
    """Runs every `interval` updates and after the last. An interval of None turns it off during `fit`."""

    def __init__(self, interval: int | None) -> None:
        super().__init__()
        require_range(1, **{f"{self.section}.interval": interval})
        self.interval, self._latest_step = interval, 0

    @abstractmethod
    def run(self, trainer: Trainer) -> None: ...

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._latest_step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if self.interval and (trainer.global_step % self.interval == 0 or trainer.global_step == trainer.max_steps):
            self._run_once(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        """A run may also end by `max_time`, or by another callback's wish."""
        self._run_once(trainer)

    def _run_once(self, trainer: Trainer) -> None:
        if self.interval is not None and self._latest_step != trainer.global_step:
            self._latest_step = trainer.global_step
            parts(trainer)[0].check_finite()
            with _saved_weights(trainer):
                self.run(trainer)
