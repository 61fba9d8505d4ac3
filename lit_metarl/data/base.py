"""What methods and callbacks can expect of every DataModule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from typing import Any, ClassVar

from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import rank_zero_warn
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import world_size
from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import LearningAgent
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.core.spaces import Outline
from lit_metarl.data.datasets.tables.schema import Schema, spelling
from lit_metarl.data.loaders import OneBatch, Updates


class TaskDataModule(Configurable, LightningDataModule, ABC):
    """Owns a run's tasks and whatever it learns from. The attributes are known once `setup` has run."""

    #: Which methods it serves: those whose `needs` name this as their `data_module`.
    kind: ClassVar[str]
    #: The evaluation protocols that it has contexts for.
    protocols: ClassVar[tuple[str, ...]]

    spec: Spec
    family: TaskFamily | None
    #: (N, P) parameters of every task. None without a family.
    tasks: Tensor | None = None
    split: dict[str, list[int]]
    #: By index, a text that is the same for two tasks exactly if they are.
    identities: dict[int, str]
    task_seed: int
    #: Must stay the same for a run to resume.
    fingerprint: str
    #: The lowest and the highest logged action, if they are not -1 and 1.
    action_bounds: list[float | list[float]] | None = None
    #: For discrete actions in logs, the values of each choice's options.
    action_options: list[list[float]] | None = None
    #: The space of the logs' observations, if they are more than a vector.
    logged_observations: Outline | None = None
    #: For a table: its tasks' names by index, and how its columns were read.
    names: list[str] | None = None
    schema: Schema | None = None
    #: Environment steps taken for training.
    env_steps = 0
    #: How many of those diverged, if the simulator can tell.
    diverged: int | None = None

    @property
    def method(self) -> LearningAgent:
        """The one that its trainer runs."""
        assert self.trainer is not None
        assert isinstance(self.trainer.lightning_module, LearningAgent)
        return self.trainer.lightning_module

    def marks_of(self, task: int) -> set[str]:
        """What a trained method knows a task by. A task of a table stays the same when it gains logs."""
        return {self.identities[task], *([f"named {spelling(self.names[task])}"] if self.names else [])}

    def updates(self, batch_at: Callable[[int], Sized]) -> Updates:
        """The training loader, from a function of the update's number."""
        assert self.trainer is not None
        return Updates(self.trainer, batch_at)

    @abstractmethod
    def changed(self) -> str:
        """What a differing `fingerprint` means, and the remedy."""

    @abstractmethod
    def held_out_batch(self, split: str) -> TensorDict:
        """What a method computes its `held_out_losses` on."""

    def covers(self, protocol: str, split: str) -> bool:
        """Whether it has that protocol's contexts for the split. Only training tasks have a buffer."""
        return protocol != "buffer" or split == "train"

    def check_protocol(self, protocol: str, family: TaskFamily) -> None:
        """Refuse one of its `protocols` that this data, scored in that family, cannot serve."""

    def buffer_context(self, method: LearningAgent, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        """(N,) training tasks -> (N, rows) from what the encoder now trains on. Masked while there is none."""
        raise NotImplementedError

    def generated(self, method: LearningAgent) -> tuple[TaskFamily, Tensor] | None:
        """Any tasks that the method has made up, with the family that they run in."""
        return None

    def metrics(self) -> dict[str, float]:
        """What is logged about the collecting. It must follow from the saved state alone."""
        return {} if self.diverged is None else {"rollout/diverged": self.diverged}

    def count_steps(self, steps: int, diverged: int | None) -> None:
        self.env_steps += steps
        if diverged and not self.diverged and self.family is not None:
            rank_zero_warn(f"A {self.family.name} simulation diverged. Such steps are dropped: see rollout/diverged.")
        if diverged is not None:
            self.diverged = (self.diverged or 0) + diverged

    def check_signals(self) -> None:
        """Lets a signal save and end the run in the middle of long work. Every rank must call it.

        Call it only where the saved state, if resumed, leads to the same batch.
        """
        answer = self.trainer and getattr(self.trainer.checkpoint_callback, "answer_signals", None)
        if answer:
            answer(self.trainer)

    def check_stage(self, stage: str | None, **shared: int) -> None:
        """Refuse to score an empty split, or to train with a setting that the ranks cannot share."""
        split = {"validate": "val", "test": "test"}.get(stage or "")
        if split and not self.split[split]:
            raise InputError(f"This run has no {split} tasks. Train with {split}_tasks above 0 to score on them.")
        for name, count in shared.items():
            if stage == "fit" and count % world_size():
                raise InputError(
                    f"{name} is {count}, which {world_size()} devices cannot share equally. "
                    f"Make it a multiple of {world_size()}, or change the number of devices."
                )

    def simulators(self) -> list[TaskFamily]:
        """All that it has stepped."""
        return [] if self.family is None else [self.family]

    def teardown(self, *_: Any, **__: Any) -> None:
        for family in self.simulators():
            family.close()

    on_exception = teardown

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        # Lightning converts a batch to float64 as if it were a dict, which loses its axes.
        return batch.auto_batch_size_() if isinstance(batch, TensorDict) and not batch.batch_dims else batch

    def val_dataloader(self) -> OneBatch:
        return OneBatch(self.held_out_batch("val" if self.split["val"] else "train"))

    def test_dataloader(self) -> OneBatch:
        return OneBatch(self.held_out_batch("test"))
