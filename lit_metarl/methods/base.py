"""What every method inherits: seeding, step counting, optimiser steps across devices, and checkpoints."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Sized
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.callbacks import WeightAveraging
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.utils import get_total_norm

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import average, largest, own_share, rank, world_size
from lit_metarl.core.errors import InputError, TrainingDiverged
from lit_metarl.core.family import Scoring
from lit_metarl.core.needs import LearningAgent, Logs, Needs
from lit_metarl.core.precision import hidden_layers_alone_in_autocast
from lit_metarl.core.process.devices import check_trainer
from lit_metarl.core.random import Stream, seeded_globally
from lit_metarl.core.repeating import repeater
from lit_metarl.core.schedules import stream_at
from lit_metarl.core.settings import Configurable, rebuild
from lit_metarl.core.storage.checkpoint import RECORD, chosen_checkpoint, read_checkpoint
from lit_metarl.core.storage.runs import ResumePoint
from lit_metarl.core.storage.trust import trusted_config
from lit_metarl.core.storage.upgrades import upgrade_checkpoint
from lit_metarl.learners.base import Learner, Metrics, Trainable
from lit_metarl.methods import record
from lit_metarl.methods.surroundings import Surroundings, explain_other_namespace
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.observations import ObservationEncoder

#: Episodes per trial, for an agent that has not been trained on trials.
ADAPTING_EPISODES = 3


class Method(Configurable, LightningModule, LearningAgent, ABC):
    """The base of every method. A subclass writes `build`, `trainables`, `update` and the `Agent` interface.

    It gets seeding, exact resuming, checkpoints, evaluation and training on several devices from here.

    Args:
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    #: What it learns from: one of the classes in `lit_metarl.needs`.
    needs: Needs = Logs()
    #: So many updates at the start train no policy, unless the run has no others: see `policy_start`.
    pretraining_updates = 0
    #: Whether, in a sparse family, it infers from the sparse reward.
    sparse_context = True
    #: Updates between checks for NaN, each of which waits for the device.
    check_every = 50
    dtype: torch.dtype

    def __init__(
        self, observation_encoder: ObservationEncoder | None = None, action_head: ActionHead | None = None
    ) -> None:
        super().__init__()
        # Each network builds a copy of its own, so these are no submodules.
        self._ends: dict[str, Any] = {"observation_encoder": observation_encoder, "action_head": action_head}
        explain_other_namespace()
        self.automatic_optimization = False
        self.spec: Spec | None = None
        self.seed = 0
        #: Updates that these weights have had. Unlike `global_step`, it is also known outside `fit`.
        self.updates = 0
        #: The updates among those that have trained its policy.
        self.policy_updates = 0
        self.lineage = record.Lineage()
        self._too_short = False
        self._start: tuple[Path, dict[str, Any]] | None = None
        self.loss_check = torch.zeros(())
        #: Whether Lightning's `global_step` has yet to count the present update.
        self.uncounted = False

    @abstractmethod
    def build(self, spec: Spec) -> None:
        """Create the networks."""

    @abstractmethod
    def trainables(self) -> dict[str, Trainable]:
        """The networks that `descend` can step, by name."""

    @abstractmethod
    def update(self, batch: Any, stream: Stream) -> Metrics:
        """Learn from this rank's share of one batch, through `descend`."""

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        """Scalar losses on a whole batch of logs, without learning from it or talking to other ranks."""
        return {}

    def explain(self, trial: TensorDict, cells: Tensor | None, stream: Stream) -> dict[str, Tensor]:
        """What it believed before each step of one (T,) trial and after the last, as (T + 1, ...), for pictures.

        On a grid, `cells` has the (C, S) observation in each cell. The names that get drawn are `mean`,
        `variance`, `kl`, `reconstruction` and, per cell, `goal`.
        """
        return {}

    def trial_episodes(self, spec: Spec) -> int:
        """How many episodes a trial has by default: as many as it learns from, if it does."""
        logged = self.needs.trials if isinstance(self.needs, Logs) else None
        return logged.episodes if logged else spec.episodes or ADAPTING_EPISODES

    def scored_trial(self, spec: Spec, scoring: Scoring | None) -> int:
        """The same in a family that may have a protocol of its own."""
        return sum(scoring) if scoring else self.trial_episodes(spec)

    def note_change(self, change: str) -> None:
        self.lineage.changes.append(f"{change} at update {self.updates}")

    @property
    def policy_start(self) -> int:
        """The first update that trains the policy. In a run that ends within its pretraining, it learns alongside."""
        return 0 if self._too_short else self.pretraining_updates

    def policy_parts(self) -> list[nn.Module]:
        """All that changes only from `policy_start` on."""
        return [child for child in self.children() if isinstance(child, Learner)]

    # Setting up

    def configure_callbacks(self) -> list[Callback]:
        """The first hook that Lightning calls, before any process group exists."""
        trainer: Any = self.trainer
        check_trainer(trainer)
        if not any(isinstance(callback, Surroundings) for callback in trainer.callbacks):
            # One that is returned would come last. And weights must be averaged before they are scored.
            later = sorted(trainer.callbacks, key=lambda callback: not isinstance(callback, WeightAveraging))
            trainer.callbacks = [Surroundings(), *later]
        return []

    def setup(self, stage: str) -> None:
        self.build_for(stage)
        trainer: Any = self.trainer
        if stage == "fit":
            self._take_start()
            self.lineage.begin_fit(trainer.datamodule, self.updates)
            self.updates = self.policy_updates = 0

    def start_from(self, path: str | Path) -> None:
        """Let the next `fit` begin with a trained agent's weights, as a new run with new optimisers and schedules.

        Args:
            path: A checkpoint of the same method and sizes, or a run's folder for its best one.
        """
        self._start = (chosen := chosen_checkpoint(path)), read_checkpoint(chosen)

    def known_schema(self) -> dict[str, Any] | None:
        return (self._start[1][RECORD] if self._start else self.lineage.latest or {}).get("schema")

    def _take_start(self) -> None:
        if self._start is not None:
            (path, checkpoint), self._start = self._start, None
            record.check_same_model(path, checkpoint, self)
            self.load_state_dict(checkpoint["state_dict"])
            self.updates, self.lineage = checkpoint["global_step"], record.Lineage.of(checkpoint[RECORD])

    def build_for(self, stage: str) -> None:
        """Create the networks for the trainer's data, unless they exist."""
        trainer: Any = self.trainer
        if getattr(trainer.datamodule, "kind", None) != self.needs.data_module:
            raise InputError(
                f"{type(self).__name__} learns from a lit_metarl.data.{self.needs.data_module}. "
                "Give one as `data` in the config, or as `datamodule` in Python."
            )
        if stage == "fit" and trainer.max_steps < 1:
            raise InputError("trainer.max_steps is not set, so training would never end. Give it a count.")
        if stage == "fit":
            self.seed, self._too_short = self._given_seed() or 0, self.pretraining_updates >= trainer.max_steps
        self.ensure_built(trainer.datamodule.spec)

    @staticmethod
    def _given_seed() -> int | None:
        """What `seed_everything` was last called with."""
        seed = os.environ.get("PL_GLOBAL_SEED")
        return None if seed is None else int(seed)

    def ensure_built(self, spec: Spec) -> None:
        if self.spec is None:
            self._build(spec)
        record.check_same_spaces("The model", cast(Spec, self.spec), spec)

    def _build(self, spec: Spec) -> None:
        with seeded_globally(self.seed, "weights"):
            self.build(replace(spec, **self._ends))
        self.spec = spec

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        self._trainables = self.trainables()
        self._optimisers = {
            name: trainable.optimiser(
                [parameter for parameter in trainable.network.parameters() if parameter.requires_grad]
            )
            for name, trainable in self._trainables.items()
        }
        self.loss_check = torch.zeros((), device=self.device)
        return list(self._optimisers.values())

    # Training

    def on_fit_start(self) -> None:
        trainer: Any = self.trainer
        self.lineage.train_on(trainer.datamodule, trainer.callbacks)

    def training_step(self, batch: Sized) -> Metrics:
        for own in repeater.get().stride(batch):
            metrics = self._learn_from(own)
        return metrics

    def _learn_from(self, batch: Sized) -> Metrics:
        step = self.global_step
        self.prepare(step)
        layers = seeded_globally(self.seed, "layers", step, rank(), device=self.device)
        with layers, hidden_layers_alone_in_autocast(self.device):
            metrics = repeater.get().update(self, batch)
        vars(self).update(updates=step + 1, policy_updates=self.policy_updates + (step >= self.policy_start))
        return metrics

    def make_update(self, batch: Sized) -> Metrics:
        self.uncounted = True
        self.drop_gradients()
        return self.update_as(self.global_step, batch)

    def prepare(self, update: int) -> None:
        """Set the learning rates for that update."""
        self.set_updates(update)
        for name, trainable in self._trainables.items():
            self.set_rate(name, trainable.rate_at(update))

    def drop_gradients(self) -> None:
        for optimiser in self._optimisers.values():
            for parameter in optimiser.param_groups[0]["params"]:
                parameter.grad = None

    def set_rate(self, name: str, rate: float | Tensor) -> None:
        self._optimisers[name].param_groups[0]["lr"] = rate

    def set_updates(self, update: int) -> None:
        for part in (self, *(child for child in self._modules.values() if isinstance(child, Learner))):
            vars(part)["updates"] = update  # A module's own assignment is slow.

    def update_as(self, update: int, batch: Sized) -> Metrics:
        self.set_updates(update)
        metrics = self.update(batch, self.stream("update", len(batch) * world_size()))
        return {name: value.detach() for name, value in metrics.items()}

    def stream(self, name: str, rows: int) -> Stream:
        """This update's stream of that name, for a batch whose `rows` are shared among the ranks."""
        make = partial(Stream, self.seed, name, device=self.device, share=(own_share(rows), rows))
        return stream_at(self.updates, make)

    def descend(self, names: str | tuple[str, ...], loss: Tensor) -> None:
        """One optimiser step for the named networks alone, on the mean of `loss` over the ranks.

        DDP's own hooks expect one backward pass that reaches every parameter. An actor-critic makes several
        that each reach a few, so gradients are averaged here and those hooks stay idle.
        """
        names = (names,) if isinstance(names, str) else names
        parameters = [parameter for name in names for parameter in self._optimisers[name].param_groups[0]["params"]]
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        for parameter, gradient in zip(parameters, average(gradients), strict=True):
            parameter.grad = gradient.contiguous()
        # 0 until a loss is NaN or infinite, and NaN ever after. Reading it now would wait for the device.
        self.loss_check.add_(0 * loss.detach())
        for name in names:
            self._step(name)

    def _step(self, name: str) -> None:
        optimiser, limit = self._optimisers[name], self._trainables[name].max_gradient_norm
        if limit is not None:
            parameters = optimiser.param_groups[0]["params"]
            gradients = [parameter.grad for parameter in parameters]
            factor = (limit / (get_total_norm(gradients) + 1e-6)).clamp(max=1)
            # Not in place, as autograd may give two parameters the same tensor.
            for parameter, gradient in zip(parameters, torch._foreach_mul(gradients, factor), strict=True):
                parameter.grad = gradient
        self._counted_step(name) if self.uncounted else optimiser.step()

    def _counted_step(self, name: str) -> None:
        """Through a wrapper of Lightning's, which advances `global_step`."""
        wrappers, index = self.optimizers(), list(self._optimisers).index(name)
        (wrappers[index] if isinstance(wrappers, list) else wrappers).step()
        self.uncounted = False

    def check_finite(self) -> None:
        """Raise, on every rank, if a loss or weight has been NaN or infinite."""
        sums = [tensor.detach().sum() for tensor in (self.loss_check.to(self.device), *self.parameters())]
        # After a fit the module is back on the CPU, where NCCL cannot reduce.
        if largest([int(not torch.stack(sums).isfinite().all())], self.trainer.strategy.root_device)[0]:
            raise TrainingDiverged(
                f"A loss or weight turned NaN or infinite by update {self.updates}. Checkpoints hold the last "
                "good state. Lower the learning rate or the reward scale, and resume or start again."
            )

    def on_train_batch_end(self, *_: Any) -> None:
        if self.updates % self.check_every == 0 or self.updates == self.trainer.max_steps:
            self.check_finite()

    # Held-out losses

    @torch.no_grad()
    def losses_on(self, split: str, batch: TensorDict) -> dict[str, float]:
        """The held-out losses of a batch, as `loss/<split>/<name>`."""
        with torch.autocast(self.device.type, enabled=False):  # Scores are in full precision, also in `test_step`.
            losses = self.held_out_losses(self.to_own_device(batch), Stream(0, "held-out", device=self.device))
        return {f"loss/{split}/{name}": float(loss) for name, loss in losses.items()}

    def on_test_start(self) -> None:
        trainer: Any = self.trainer
        self.lineage.check_scoring("The model", trainer.datamodule)

    on_validation_start = on_test_start

    def validation_step(self, batch: TensorDict) -> None:
        self.log_dict(self.losses_on("val", batch), batch_size=1, sync_dist=True)

    def test_step(self, batch: TensorDict) -> None:
        self.log_dict(self.losses_on("test", batch), batch_size=1, sync_dist=True)

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.check_finite()
        checkpoint[RECORD] = record.record_run(self.trainer)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer: Any = self.trainer
        if RECORD in checkpoint:
            upgrade_checkpoint(checkpoint[RECORD], checkpoint)  # Lightning may have read the file itself.
        if record.has_other_units(checkpoint, cast(Spec, self.spec), trainer.datamodule):
            self._build(record.stored_spec(checkpoint[RECORD]))
        record.check_same_model(trainer.ckpt_path, checkpoint, self)
        self._adopt(checkpoint)
        self.lineage.check_scoring(trainer.ckpt_path, trainer.datamodule)
        if trainer.state.fn == "fit":
            record.check_same_training(trainer, checkpoint[RECORD], self._given_seed())
            if isinstance(trainer.ckpt_path, ResumePoint):
                record.check_same_settings(trainer, checkpoint[RECORD], self.updates)
            self.lineage.changes += record.changes_since(trainer, checkpoint[RECORD], self.updates)
            if self.policy_updates and self.updates <= self.policy_start:
                self._forget_policy(checkpoint)

    def _forget_policy(self, checkpoint: dict[str, Any]) -> None:
        """A run that was too short for its pretraining has been extended. It goes on as one that never was."""
        fresh = copy.deepcopy(self)
        fresh._build(cast(Spec, self.spec))
        parts = nn.ModuleList(fresh.policy_parts())
        late = {id(tensor) for tensor in parts.state_dict(keep_vars=True).values()}
        weights = fresh.state_dict(keep_vars=True)
        checkpoint["state_dict"] |= {name: tensor.detach() for name, tensor in weights.items() if id(tensor) in late}
        for trainable, optimiser in zip(fresh.trainables().values(), checkpoint["optimizer_states"], strict=True):
            if all(id(parameter) in late for parameter in trainable.network.parameters()):
                optimiser["state"] = {}
        self.policy_updates = 0

    def _adopt(self, checkpoint: dict[str, Any]) -> None:
        self.seed = checkpoint[RECORD]["config"]["seed_everything"]
        self.updates, self.policy_updates = checkpoint["global_step"], checkpoint[RECORD]["policy_updates"]
        self.lineage = record.Lineage.of(checkpoint[RECORD])

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: torch.device | str = "cpu", *, trust_checkpoint: bool = False
    ) -> Self:
        """Rebuild a trained method from its checkpoint alone, with no dataset or simulator.

        Args:
            trust_checkpoint: Import the classes that someone else's checkpoint names.
        """
        path = Path(checkpoint_path).expanduser()
        return cls.from_checkpoint(path, read_checkpoint(path), trust_checkpoint).to(map_location)

    @classmethod
    def from_checkpoint(cls, path: Path, checkpoint: dict[str, Any], trust: bool) -> Self:
        method = rebuild(trusted_config(path, checkpoint[RECORD], ["model"], trust=trust)["model"], cls)
        method.ensure_built(record.stored_spec(checkpoint[RECORD]))
        method._adopt(checkpoint)
        weights = checkpoint["state_dict"]
        method.to(next(tensor.dtype for tensor in weights.values() if tensor.is_floating_point()))
        method.load_state_dict(weights)
        return method
