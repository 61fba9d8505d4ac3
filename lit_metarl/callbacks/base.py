"""What the callbacks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from lit_metarl.data.base import TaskDataModule
from lit_metarl.methods.base import Method
from lit_metarl.runtime.errors import require_range
from lit_metarl.runtime.settings import InConfig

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
def evaluating(method: Method) -> Iterator[None]:
    """Switch layers such as dropout off, and leave each as it was found."""
    modes = {module: module.training for module in method.modules()}
    method.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


class Periodic(InConfig, Callback, ABC):
    """Runs every `interval` updates and after the last. An interval of None turns it off during `fit`."""

    def __init__(self, interval: int | None) -> None:
        super().__init__()
        require_range(1, **{f"{self.section}.interval": interval})
        self.interval = interval

    @abstractmethod
    def run(self, trainer: Trainer) -> None: ...

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        step = trainer.global_step
        if self.interval is not None and (step % self.interval == 0 or step == trainer.max_steps):
            parts(trainer)[0].check_finite()
            self.run(trainer)
