"""The DataModule for PEARL: replay that grows by rounds of whole episodes, with recent ones apart as contexts."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Unit
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import ContextReplay, LearningAgent, needs_of
from lit_metarl.core.random import Stream
from lit_metarl.core.storage.checkpoint import BUFFER
from lit_metarl.data.buffers.replay import draw_tasks
from lit_metarl.data.collectors.rounds import Contexts, Memory, Phases, Round, choose_tasks, with_sparse_reward
from lit_metarl.data.loaders import Updates
from lit_metarl.data.simulated import SimulatedDataModule, TaskChoice, note_lost_buffer


class ContextReplayDataModule(SimulatedDataModule):
    """Every so often, a few training tasks get a round of episodes. That round replaces their contexts.

    A batch has M tasks, with a `context` of (M, context_size) and (M, rows_per_task) `transitions`.
    The ranks share the episodes and the batch, and each holds all buffers. The defaults are those of
    PEARL's authors for the cheetah.

    Args:
        family: The environments, by name or class.
        warm_up_episodes: Episodes under the prior in every training task, before the first update.
        updates_per_round: Updates between rounds.
        tasks_per_round: How many tasks a round collects in.
        prior_episodes: In each of those, with z from the prior. They enter both buffers.
        posterior_episodes: Then one after another, with z from the round's episodes so far. They are context too.
        extra_episodes: Then with z from all of those. They are never context.
        buffer_rows: The latest transitions that are kept of each task.
        tasks_per_batch: M, over all devices together.
        rows_per_task: Transitions per task for the policy and critics.
        context_size: Transitions per task for the encoder.
        standardise: What the method standardises, by figures from random actions in the training tasks. By default
            all four, except in the library's own families.
        task_list: Which of the family's lists of tasks to use. By default its first.
        task_count: The length of that list. By default 200, unless the list is fixed.
        train_tasks: A count, a fraction or a list of task indices. By default all that are left.
        val_tasks: The validation tasks, given in the same way. By default the list's own, or else a tenth.
        test_tasks: The test tasks, given in the same way, or `train` to score the training tasks. By default the
            list's own, or else a fifth.
        shuffle_tasks: Draw counts and fractions at random. Otherwise the last tasks are the test tasks.
        task_seed: Seeds the split and all evaluation draws. It is apart from the training seed.
    """

    kind = "ContextReplayDataModule"
    protocols = ("online", "buffer", "non_prior")

    def __init__(
        self,
        family: TaskFamily | str,
        *,
        warm_up_episodes: int = 10,
        updates_per_round: int = 2000,
        tasks_per_round: int = 5,
        prior_episodes: int = 2,
        posterior_episodes: int = 0,
        extra_episodes: int = 3,
        buffer_rows: int = 1_000_000,
        tasks_per_batch: int = 16,
        rows_per_task: int = 256,
        context_size: int = 100,
        standardise: Sequence[Unit] | None = None,
        task_list: str | None = None,
        task_count: int | None = None,
        train_tasks: int | float | list[int] | None = None,
        val_tasks: int | float | list[int] | None = None,
        test_tasks: int | float | list[int] | Literal["train"] | None = None,
        shuffle_tasks: bool = True,
        task_seed: int = 0,
    ) -> None:
        require_range(1, warm_up_episodes=warm_up_episodes, updates_per_round=updates_per_round)
        require_range(1, tasks_per_round=tasks_per_round, buffer_rows=buffer_rows, context_size=context_size)
        require_range(1, tasks_per_batch=tasks_per_batch, rows_per_task=rows_per_task)
        self.warm_up, self.phases = Phases(warm_up_episodes), Phases(prior_episodes, posterior_episodes, extra_episodes)
        self.updates_per_round, self.tasks_per_round, self.buffer_rows = updates_per_round, tasks_per_round, buffer_rows
        self.tasks_per_batch, self.rows_per_task, self.context_size = tasks_per_batch, rows_per_task, context_size
        tasks = TaskChoice(task_list, task_count, train_tasks, val_tasks, test_tasks, shuffle_tasks, task_seed)
        super().__init__(family, tasks, episodes=0, environments=None, standardise=standardise)
        if context_size > (most := min((prior_episodes + posterior_episodes) * self.family.horizon, buffer_rows)):
            raise InputError(
                f"context_size is {context_size}, but a round leaves a task at most {most} rows of context. "
                "Lower it, or raise prior_episodes, posterior_episodes or buffer_rows."
            )
        self._train = torch.tensor(self.split["train"])

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._memory = Memory(self.spec, len(self.split["train"]), self.buffer_rows)
        self._filled = False

    def shared_counts(self) -> dict[str, int]:
        return {"tasks_per_batch": self.tasks_per_batch}

    # Collecting

    def train_dataloader(self) -> Updates:
        method = self.method
        return self.updates(lambda step: self.training_batch(method, step))

    def training_batch(self, method: LearningAgent, step: int) -> TensorDict:
        """This rank's share of one update's batch, after any round that is due."""
        everyone = torch.arange(len(self._train), device=method.device)
        if not self._filled:
            self._restore(method, step)
            if not self._memory.transitions.sizes.all():
                self._collect(method, everyone, self.warm_up, "warm-up", step)
            self._filled = True
        if step % self.updates_per_round == 0:
            chosen = choose_tasks(everyone, self.tasks_per_round, Stream(method.seed, "round", step))
            self._collect(method, chosen, self.phases, "round", step)
        tasks, stream = draw_tasks(len(everyone), self.tasks_per_batch, method, step)
        context = self._context(method, tasks, self.context_size, stream)
        transitions = self._memory.transitions.sample(tasks, self.rows_per_task, stream)
        return TensorDict({"context": context, "transitions": transitions}, batch_size=[len(tasks)])

    def _collect(self, method: LearningAgent, tasks: Tensor, phases: Phases, *name: str | int) -> None:
        table = self.tasks[self._train].to(method.device, method.dtype)
        contexts = Contexts(self.spec, self.context_size, needs_of(method, ContextReplay).ordered)
        collector = Round(method, self._running, lambda own, _: table[own], contexts, name, self.check_signals)
        for_contexts, everything = collector.run(tasks, phases)
        self._memory.contexts.clear(tasks)
        self._memory.add(for_contexts, everything)
        self.count_steps(len(everything.tasks) + everything.diverged, everything.diverged or None)

    def _context(self, method: LearningAgent, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        drawn = self._memory.contexts.sample(tasks, rows, stream, ordered=needs_of(method, ContextReplay).ordered)
        return with_sparse_reward(drawn, self.family)

    def buffer_context(self, method: LearningAgent, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        return self._context(method, torch.searchsorted(self._train, tasks), rows, stream)

    # Checkpoints

    def _pack(self) -> dict[str, Any]:
        return super()._pack() | {BUFFER: self._memory.state_dict()}

    def _restore(self, method: LearningAgent, step: int) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded and BUFFER in loaded:
            self._memory.load_state_dict(loaded[BUFFER], self.tasks.to(method.device, method.dtype))
        elif loaded and step:
            note_lost_buffer(method)
