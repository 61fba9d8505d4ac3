"""Writes `last.ckpt`, `best.ckpt` and `step-<n>.ckpt`, and saves before a signal ends the run."""

import math
import signal
import time
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lit_metarl.callbacks.base import find, parts, starts_afresh
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.run_folder import RunFolder, run_folder
from lit_metarl.core.distributed import decided_by_rank_zero, largest
from lit_metarl.core.errors import InputError, require_range, suggest
from lit_metarl.core.process import slurm
from lit_metarl.core.process.console import console
from lit_metarl.core.process.signals import SignalTrap, Stopped, end_on_sigterm
from lit_metarl.core.settings import InConfig
from lit_metarl.core.storage import runs
from lit_metarl.core.storage.checkpoint import read_checkpoint, without_buffers
from lit_metarl.core.storage.files import copy_file, replacing

#: Stands for a rule where nothing is scored that says how good the policy is.
_LATEST = {"mode": "max", "monitor": "step", "trials": None}


def _write(checkpoint: dict[str, Any], path: Path) -> None:
    with replacing(path) as file:
        torch.save(checkpoint, file)


class _CheckpointFiles(TorchCheckpointIO):
    """Lightning's own writes are atomic only if the system's temporary folder shares their file system."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """The options are further paths, which get a copy without the replay buffers."""
        _write(checkpoint, Path(path))
        for copy in storage_options or ():
            _write(without_buffers(checkpoint), copy)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class Checkpoints(InConfig, ModelCheckpoint):
    """Renews `last.ckpt` regularly, on SIGTERM, Ctrl-C and SIGUSR1, and at the end.

    The others are copies of `last.ckpt` without its replay buffers, made right after it. So they are never
    ahead of it, and a resumed run can always make up for one that a kill prevented.

    Args:
        seconds: Time between renewals of `last.ckpt`.
        interval: Updates between the `step-<n>.ckpt` that are kept. None keeps none.
        monitor: The evaluation metric that chooses `best.ckpt`, never one of the test tasks. By default
            the first protocol's `return` on the validation tasks (`trial_return` for on-policy methods).
            Training tasks stand in where there are no validation tasks. Without any return, `best.ckpt` has the latest
            weights, since no loss says how good a policy is. `step` chooses the latest evaluation.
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
        self.save_top_k = 0  # None of ModelCheckpoint's own saving is used.
        require_range(0, **{"checkpoints.seconds": seconds})
        require_range(1, **{"checkpoints.interval": interval})
        self.seconds, self.interval, self._monitor, self._mode = seconds, interval, monitor, mode
        self._rule: dict[str, Any] = _LATEST
        self._best: dict[str, Any] | None = None

    state_key = "Checkpoints"

    def _find_last_checkpoints(self, trainer: Trainer) -> set[str]:
        """For `ckpt_path="last"`, Lightning asks this of each ModelCheckpoint, before any public hook has run."""
        folder = find(trainer, RunFolder)
        last = ((folder and folder.path) or Path(trainer.default_root_dir)) / runs.LAST
        if not last.is_file():
            raise InputError(f"{last}: no such checkpoint. Check default_root_dir, or start without ckpt_path.")
        return {str(last)}

    # Which checkpoint is best

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        trainer.strategy.checkpoint_io = _CheckpointFiles()

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        evaluation = find(trainer, Evaluation)
        known = evaluation.monitors(trainer) if evaluation else []
        monitor = self._monitor or next((name for name in known if not name.startswith("loss/")), None)
        if monitor is not None and "test" in monitor.split("/"):
            raise InputError(
                f"checkpoints.monitor is {monitor}, but test tasks must not choose the checkpoint. "
                "Monitor the val or train split."
            )
        if monitor not in (None, "step", *known):
            remedy = suggest(str(monitor), known) if known else "Turn evaluation on for the val or train split."
            raise InputError(f"checkpoints.monitor is {monitor}, which this run does not compute. {remedy}")
        self._rule, self._saved = _LATEST, (-1, time.monotonic())
        if evaluation and monitor and known:
            mode = self._mode or ("min" if monitor.startswith("loss/") else "max")
            self._rule = {"mode": mode, "monitor": monitor, "trials": evaluation.trial_settings()}

    def _note_score(self, trainer: Trainer) -> None:
        evaluation, step = find(trainer, Evaluation), trainer.global_step
        result = evaluation.latest if evaluation else None
        if self._rule is _LATEST or result is None or result.step != step or not parts(trainer)[0].policy_updates:
            return
        score = (result.metrics | {"step": step})[self._rule["monitor"]]
        sign = 1 if self._rule["mode"] == "max" else -1
        # Of equal scores, as before a sparse reward is ever found, the later weights have learned more.
        if math.isfinite(score) and (self._best is None or sign * score >= sign * self._best["score"]):
            self._best = {"rule": self._rule, "score": score, "step": step}

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = state["best"]

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if self._best and self._best["step"] == trainer.global_step:
            rule = self._best["rule"]
            checkpoint["best_by"] = "last update" if rule == _LATEST else "{mode} of {monitor}".format(**rule)

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # In a SLURM job, Lightning resumes from any such file that it finds. No run with this callback writes one.
        path = trainer.ckpt_path
        if SLURMEnvironment.detect() and isinstance(path, str) and Path(path).name.startswith("hpc_ckpt_"):
            raise InputError(f"{path}: Lightning would begin this run from that file. Move it, or rename it to use it.")

    # When to save

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._trap = SignalTrap()
        if starts_afresh(trainer):
            self._best = None
        else:
            self._best = decided_by_rank_zero(lambda: self._inherited_best(trainer))
            if self._best is None:
                decided_by_rank_zero(lambda: _retire_best(run_folder(trainer)))
            self._save(trainer)

    def _inherited_best(self, trainer: Trainer) -> dict[str, Any] | None:
        """The best so far, if it was chosen by the same rule and its file is still to be had."""
        best, folder, source = self._best, run_folder(trainer), runs.run_of(trainer.ckpt_path)
        if best is None or self._rule != best["rule"] or best["step"] <= parts(trainer)[0].policy_start:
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
            self._save(trainer)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self._note_score(trainer)
        overdue = time.monotonic() - self._saved[1] >= self.seconds
        received, due = largest([self._received(trainer), overdue], module.device)
        if received:
            self._stop(trainer, received)
        if due or self._copies(trainer.global_step):
            self._save(trainer)

    def answer_signals(self, trainer: Trainer) -> None:
        """For a DataModule, during long work between two updates."""
        (received,) = largest([self._received(trainer)], trainer.lightning_module.device)
        if received:
            self._stop(trainer, received)

    def _received(self, trainer: Trainer) -> int:
        return self._trap.received or (signal.SIGTERM if trainer.received_sigterm else 0)

    def _stop(self, trainer: Trainer, received: int) -> None:
        self._save(trainer)
        if trainer.is_global_zero:
            console(stderr=True).print(
                f"Stopped by {signal.Signals(received).name} after update {trainer.global_step}. "
                f"Resume from {run_folder(trainer) / runs.LAST}"
            )
            if self._asks_for_requeue(trainer, received):
                slurm.requeue()
        trainer.strategy.barrier()  # SLURM may end all ranks as soon as one has exited.
        raise Stopped(received)

    def _asks_for_requeue(self, trainer: Trainer, received: int) -> bool:
        """As Lightning would, unless the same command would start another run and so never finish."""
        # A strategy for one device has no `cluster_environment`, and the trainer shows its own nowhere else.
        cluster = trainer._accelerator_connector.cluster_environment
        goes_on = run_folder(trainer) in (Path(trainer.default_root_dir).resolve(), runs.run_of(trainer.ckpt_path))
        wanted = isinstance(cluster, SLURMEnvironment) and cluster.auto_requeue
        return goes_on and wanted and signal.Signals(received).name == "SIGUSR1"

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        before = self._best
        self._note_score(trainer)
        if self._saved[0] != trainer.global_step or self._best != before:
            self._save(trainer)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        # A run that is found finished gets none of the hooks above, but may still lack its final copies.
        folder = run_folder(trainer)
        own = trainer.ckpt_path is None or Path(trainer.ckpt_path).resolve() == (folder / runs.LAST).resolve()
        if own and self._saved[0] != trainer.global_step:
            decided_by_rank_zero(lambda: self._make_missing_copies(trainer))
        self.best_model_path = str(folder / runs.BEST) if self._best else ""

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        end_on_sigterm()

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "validate":
            end_on_sigterm()

    # Saving

    def _copies(self, step: int) -> list[Path]:
        copies = [runs.BEST] if self._best and self._best["step"] == step else []
        if self.interval is not None and step and step % self.interval == 0:
            copies.append(Path(runs.CHECKPOINTS, f"step-{step}.ckpt"))
        return copies

    def _save(self, trainer: Trainer) -> None:
        if self._rule is _LATEST and parts(trainer)[0].policy_updates:
            self._best = {"rule": _LATEST, "score": trainer.global_step, "step": trainer.global_step}
        # Logs first: a resumed run drops rows that are ahead, but cannot make up for missing ones.
        for logger in trainer.loggers:
            logger.save()
        copies = [run_folder(trainer) / name for name in self._copies(trainer.global_step)]
        trainer.save_checkpoint(run_folder(trainer) / runs.LAST, weights_only=False, storage_options=copies)
        self._saved = (trainer.global_step, time.monotonic())

    def _make_missing_copies(self, trainer: Trainer) -> None:
        folder, step = run_folder(trainer), trainer.global_step
        for copy in (folder / name for name in self._copies(step)):
            if not (copy.exists() and read_checkpoint(copy, weights=False)["global_step"] == step):
                _write(without_buffers(torch.load(folder / runs.LAST, "cpu", weights_only=True, mmap=True)), copy)


def _retire_best(folder: Path) -> None:
    """One that another rule chose would go stale. Its weights stay, under the name of their update."""
    if (best := folder / runs.BEST).exists():
        best.replace(best.with_name(f"step-{read_checkpoint(best, weights=False)['global_step']}.ckpt"))
