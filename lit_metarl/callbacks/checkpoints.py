"""Writes `last.ckpt`, `best.ckpt` and `step-<n>.ckpt`, and saves before a signal ends the run."""

import filecmp
import math
import signal
import time
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lit_metarl.callbacks.base import find, parts, starts_afresh
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.run_folder import run_folder
from lit_metarl.runtime import runs
from lit_metarl.runtime.checkpoint import read_checkpoint
from lit_metarl.runtime.console import console
from lit_metarl.runtime.distributed import decided_by_rank_zero, largest
from lit_metarl.runtime.errors import InputError, require_range, suggest
from lit_metarl.runtime.files import copy_file, replacing
from lit_metarl.runtime.settings import InConfig
from lit_metarl.runtime.signals import SignalTrap, Stopped


class _CheckpointFiles(TorchCheckpointIO):
    """Lightning's own writes are atomic only if the system's temporary folder shares their file system."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class Checkpoints(InConfig, Checkpoint):
    """Renews `last.ckpt` regularly, on SIGTERM, Ctrl-C and SIGUSR1, and at the end.

    The others are copies of `last.ckpt`, made right after it. So they are never ahead of it, and a resumed
    run can always make up for one that a kill prevented.

    Args:
        seconds: Time between renewals of `last.ckpt`.
        interval: Updates between the `step-<n>.ckpt` that are kept. None keeps none.
        monitor: The evaluation metric that chooses `best.ckpt`, never one of the test tasks. By default
            the first protocol's return on the validation tasks, or `loss/val/action_error` without a
            simulator. Training tasks stand in where there are no validation tasks.
        mode: Whether its best is the max or the min. By default min for losses and max for the rest.
    """

    section = "checkpoints"

    def __init__(
        self,
        *,
        seconds: float = 60.0,
        interval: int | None = 10_000,
        monitor: str | None = None,
        mode: Literal["max", "min"] | None = None,
    ) -> None:
        super().__init__()
        require_range(0, **{"checkpoints.seconds": seconds})
        require_range(1, **{"checkpoints.interval": interval})
        self.seconds, self.interval, self.monitor, self.mode = seconds, interval, monitor, mode
        self._rule: tuple[str, str] | None = None
        self._best: dict[str, Any] | None = None
        #: What `ckpt_path="best"` loads.
        self.best_model_path = ""

    # Which checkpoint is best

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        trainer.strategy.checkpoint_io = _CheckpointFiles()
        if stage == "fit":
            monitor = self._choose_monitor(trainer)
            self._rule = (self.mode or ("min" if monitor.startswith("loss/") else "max"), monitor) if monitor else None

    def _choose_monitor(self, trainer: Trainer) -> str | None:
        data, evaluation = parts(trainer)[1], find(trainer, Evaluation)
        if self.monitor is not None and "test" in self.monitor.split("/"):
            raise InputError(
                f"checkpoints.monitor is {self.monitor}, but test tasks must not choose the checkpoint. "
                "Monitor the val or train split."
            )
        known = []
        if evaluation is not None and evaluation.interval is not None:
            scored = evaluation.chosen_tasks(data, evaluation.splits)
            names = [f"{protocol}/{{}}/return" for protocol in evaluation.protocols if data.family]
            known = [
                name.format(split)
                for split in ("val", "train")
                for name in [*names, "loss/{}/action_error"]
                if split in scored
            ]
        if self.monitor is None:
            return known[0] if known else None
        if not any(self.monitor.startswith(name.rpartition("/")[0] + "/") for name in known):
            remedy = suggest(self.monitor, known) if known else "Turn evaluation on for the val or train split."
            raise InputError(f"checkpoints.monitor is {self.monitor}, which this run does not compute. {remedy}")
        return self.monitor

    def _note_score(self, trainer: Trainer) -> None:
        evaluation = find(trainer, Evaluation)
        result = evaluation.latest if evaluation else None
        if self._rule is None or result is None or result.step != trainer.global_step:
            return
        mode, monitor = self._rule
        if monitor not in result.metrics:
            known = [name for name in result.metrics if "/test/" not in name]
            raise InputError(f"checkpoints.monitor is {monitor}, which is no metric. {suggest(monitor, known)}")
        score, sign = result.metrics[monitor], 1 if mode == "max" else -1
        if math.isfinite(score) and (self._best is None or sign * score > sign * self._best["score"]):
            self._best = {"mode": mode, "monitor": monitor, "score": score, "step": result.step}

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = state["best"]

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if self._best and self._best["step"] == trainer.global_step:
            checkpoint["best_by"] = "{mode} of {monitor}".format(**self._best)

    # When to save

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._trap, self._saved = SignalTrap(), (-1, time.monotonic())
        if starts_afresh(trainer):
            self._best = None
        else:
            self._best = decided_by_rank_zero(lambda: self._inherited_best(trainer))
            self._save(trainer)

    def _inherited_best(self, trainer: Trainer) -> dict[str, Any] | None:
        """The best so far, if it was chosen by the same rule and its file is still to be had."""
        best, folder, source = self._best, run_folder(trainer), runs.run_of(trainer.ckpt_path)
        if best is None or self._rule not in (None, (best["mode"], best["monitor"])):
            return None
        if best["step"] == trainer.global_step:
            return best
        if source is None or not (source / runs.BEST).exists():
            return None
        if source != folder:
            if read_checkpoint(source / runs.BEST)["global_step"] != best["step"]:
                return None
            copy_file(source / runs.BEST, folder / runs.BEST)
        return best

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        if starts_afresh(trainer):
            self._note_score(trainer)
            self._save(trainer)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self._note_score(trainer)
        received = self._trap.received or (signal.SIGTERM if trainer.received_sigterm else 0)
        overdue = time.monotonic() - self._saved[1] >= self.seconds
        received, due = largest([received, overdue], module.device)
        if received or due or self._copies(trainer.global_step):
            self._save(trainer)
        if received:
            if trainer.is_global_zero:
                console(stderr=True).print(
                    f"Stopped by {signal.Signals(received).name} after update {trainer.global_step}. "
                    f"Resume from {run_folder(trainer) / runs.LAST}"
                )
            raise Stopped(received)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._saved[0] != trainer.global_step:
            self._save(trainer)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        # A run that is found finished gets none of the hooks above, but may still lack its final copies.
        folder = run_folder(trainer)
        if trainer.ckpt_path is None or Path(trainer.ckpt_path).resolve() == (folder / runs.LAST).resolve():
            decided_by_rank_zero(lambda: self._copy_last(trainer))
        self.best_model_path = str(folder / runs.BEST) if self._best else ""

    # Saving

    def _copies(self, step: int) -> list[Path]:
        copies = [runs.BEST] if self._best and self._best["step"] == step else []
        if self.interval is not None and step and step % self.interval == 0:
            copies.append(Path(runs.CHECKPOINTS, f"step-{step}.ckpt"))
        return copies

    def _save(self, trainer: Trainer) -> None:
        # Logs first: a resumed run drops rows that are ahead, but cannot make up for missing ones.
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(run_folder(trainer) / runs.LAST, weights_only=False)
        if trainer.is_global_zero:
            self._copy_last(trainer)
        trainer.strategy.barrier()
        self._saved = (trainer.global_step, time.monotonic())

    def _copy_last(self, trainer: Trainer) -> None:
        folder = run_folder(trainer)
        for copy in (folder / name for name in self._copies(trainer.global_step)):
            if not (copy.exists() and filecmp.cmp(folder / runs.LAST, copy, shallow=False)):
                copy_file(folder / runs.LAST, copy)
