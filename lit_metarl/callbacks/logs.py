"""Logs what training does, every `log_every_n_steps` updates."""

import time
from contextlib import suppress
from typing import Any

import psutil
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch.nn.utils import get_total_norm

from lit_metarl.callbacks.base import parts, record, starts_afresh
from lit_metarl.callbacks.run_folder import run_folder
from lit_metarl.callbacks.run_logger import RunLogger
from lit_metarl.core.distributed import average
from lit_metarl.core.settings import flatten
from lit_metarl.learners.base import Metrics
from lit_metarl.methods.base import Method
from lit_metarl.methods.record import run_config


class Logs(Callback):
    """Adds the run's own logger to any that the trainer has, and feeds them all.

    Values are those of the logged update alone, so a resumed run needs no running sums to match.
    Times are in seconds since the previous row.
    """

    def __init__(self) -> None:
        self._logger: RunLogger | None = None
        self._earlier_seconds = 0.0
        self._started = time.perf_counter()

    def seconds(self) -> float:
        """Wall time of training so far, over all resumes."""
        return round(self._earlier_seconds + time.perf_counter() - self._started, 3)

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._earlier_seconds = state["seconds"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._started = time.perf_counter()
        #: Spent on updates since training started.
        self.training_seconds = 0.0
        self._logged_seconds = 0.0, 0.0
        if trainer.is_global_zero:
            data = parts(trainer)[1]
            for logger in trainer.loggers:
                logger.log_hyperparams(flatten(run_config(trainer)))
            self._logger = RunLogger(
                run_folder(trainer),
                first_step=0 if starts_afresh(trainer) else trainer.global_step + 1,
                stamp=lambda: {"step": trainer.global_step, "env_steps": data.env_steps, "seconds": self.seconds()},
            )
            trainer.loggers = [*trainer.loggers, self._logger]

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        if self._logger is not None:
            self._logger.write_row()
        self._update_started = _time_outside_loader(trainer)

    def on_train_batch_end(self, trainer: Any, module: LightningModule, outputs: Any, *_: Any) -> None:
        self.training_seconds += _time_outside_loader(trainer) - self._update_started
        every, step = trainer.log_every_n_steps, trainer.global_step
        if every and (step % every == 0 or step == trainer.max_steps):
            method, data = parts(trainer)
            means = {name: value.mean() for name, value in outputs.items()} | _norms(method)
            (values,) = average([torch.stack(list(means.values()))])
            metrics = dict(zip(means, values.tolist(), strict=True))
            record(trainer, metrics | data.metrics() | self._costs(trainer, method))

    def _costs(self, trainer: Any, method: Method) -> dict[str, float]:
        before, now = self._logged_seconds, (trainer.train_dataloader.seconds, self.training_seconds)
        costs = {
            "time/sampling": round(now[0] - before[0], 4),
            "time/training": round(now[1] - before[1], 4),
            "memory/resident_mb": psutil.Process().memory_info().rss // 2**20,
        }
        self._logged_seconds = now
        if method.device.type == "cuda":
            costs["memory/device_mb"] = torch.cuda.max_memory_allocated(method.device) // 2**20
        return costs

    def on_fit_end(self, trainer: Trainer, *_: Any) -> None:
        """Not as training ends, since a last evaluation may follow that."""
        own, self._logger = self._logger, None
        if own is not None:
            trainer.loggers = [logger for logger in trainer.loggers if logger is not own]
            own.finalize("finished")

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        with suppress(OSError):  # A full disk would fail again, and keep Lightning from cleaning up.
            self.on_fit_end(trainer)


def _time_outside_loader(trainer: Any) -> float:
    """One step of Lightning's may draw several batches."""
    return time.perf_counter() - trainer.train_dataloader.seconds


@torch.no_grad()
def _norms(method: Method) -> Metrics:
    norms = {}
    for name, trainable in method.trainables().items():
        weights = list(trainable.network.parameters())
        norms[f"weight_norm/{name}"] = get_total_norm(weights)
        if gradients := [weight.grad for weight in weights if weight.grad is not None]:
            norms[f"gradient_norm/{name}"] = get_total_norm(gradients)
    return norms
