"""The DataModule for off-policy methods: replay that grows, apart for each training task."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Unit
from lit_metarl.core.batches import batch_of
from lit_metarl.core.distributed import gather
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import LearningAgent
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import Uniform
from lit_metarl.core.storage.checkpoint import BUFFER
from lit_metarl.core.workers import Workers
from lit_metarl.data.buffers.packing import pack
from lit_metarl.data.buffers.replay import ReplayBuffer, draw_tasks
from lit_metarl.data.collectors.episode_log import EpisodeLog
from lit_metarl.data.collectors.first_policy import Controlled, find_controller
from lit_metarl.data.loaders import Updates
from lit_metarl.data.simulated import SimulatedDataModule, TaskChoice, note_lost_buffer

_WARM_UP_STRIDE = _MOST_DIVERGED = 64


class OffPolicyDataModule(SimulatedDataModule):
    """Lets the method act now and then, and draws its batches from all that it has seen.

    A batch has M tasks, with (M, rows_per_task) `transitions`. An oracle also gets the
    (M, P) `task_parameters`. The ranks share the environments and the batch, and each holds the whole buffer.

    Args:
        family: The environments, by name or class.
        environments: How many run side by side, over all devices together. By default one per training
            task. If there are fewer, each takes its share of the tasks in random order.
        rollout_steps: Steps in each environment per rollout.
        updates_per_rollout: Updates between rollouts.
        max_updates_per_step: Lowers that to at most so many for each of the `rollout_steps`.
        warm_up_steps: Environment steps with uniform actions before the first update. They go on until
            every task has some.
        first_policy: The import path of a function that acts in those steps instead. It takes (N, S) observations and
            (N, A) uniform actions, which it may mix in, and gives (N, A) actions in [-1, 1], or one-hot ones.
        buffer_rows: The latest transitions that are kept of each task.
        tasks_per_batch: M, over all devices together. By default every training task once. If it is a
            multiple of their number they take equal shares, and otherwise they are drawn at random.
        rows_per_task: Transitions per task.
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

    kind = "OffPolicyDataModule"

    def __init__(
        self,
        family: TaskFamily | str,
        *,
        environments: int | None = None,
        rollout_steps: int = 1,
        updates_per_rollout: int = 1,
        max_updates_per_step: int | None = None,
        warm_up_steps: int = 5000,
        first_policy: str | None = None,
        buffer_rows: int = 1_000_000,
        tasks_per_batch: int | None = None,
        rows_per_task: int = 256,
        standardise: Sequence[Unit] | None = None,
        task_list: str | None = None,
        task_count: int | None = None,
        train_tasks: int | float | list[int] | None = None,
        val_tasks: int | float | list[int] | None = None,
        test_tasks: int | float | list[int] | Literal["train"] | None = None,
        shuffle_tasks: bool = True,
        task_seed: int = 0,
    ) -> None:
        require_range(1, environments=environments, rollout_steps=rollout_steps, buffer_rows=buffer_rows)
        require_range(1, updates_per_rollout=updates_per_rollout, max_updates_per_step=max_updates_per_step)
        require_range(1, tasks_per_batch=tasks_per_batch, rows_per_task=rows_per_task)
        require_range(0, warm_up_steps=warm_up_steps)
        tasks = TaskChoice(task_list, task_count, train_tasks, val_tasks, test_tasks, shuffle_tasks, task_seed)
        self.rollout_steps = rollout_steps
        self._controller = None if first_policy is None else find_controller(first_policy)
        self.updates_per_rollout = min(
            updates_per_rollout, (max_updates_per_step or updates_per_rollout) * rollout_steps
        )
        self.warm_up_steps, self.buffer_rows, self.rows_per_task = warm_up_steps, buffer_rows, rows_per_task
        super().__init__(family, tasks, 1, environments, standardise=standardise)
        train = torch.tensor(self.split["train"])
        self._train, self.tasks_per_batch = train, tasks_per_batch or len(train)
        self.spec = replace(self.spec, train_tasks=tuple(map(tuple, self.tasks[train].tolist())))
        turns = math.ceil(len(train) / self.environments)
        self._choices = train[torch.arange(turns * self.environments).view(turns, -1).T % len(train)]

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._buffer = ReplayBuffer(self.spec, len(self.split["train"]), self.buffer_rows)
        self._episodes, self._filled = EpisodeLog(self.environments, self.family.info_names), False
        self._acting: Workers | None = None

    def shared_counts(self) -> dict[str, int]:
        return super().shared_counts() | {"tasks_per_batch": self.tasks_per_batch}

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self._episodes.metrics()

    # Collecting

    def train_dataloader(self) -> Updates:
        method, self._acting = self.method, None
        return self.updates(lambda step: self.training_batch(method, step))

    def training_batch(self, method: LearningAgent, step: int) -> TensorDict:
        """This rank's share of one update's batch, after any rollout that is due."""
        if self._acting is None or self._acting.agent is not method:
            self._acting = self._workers(method, self._choices)
            self._parameters = self._acting.tasks[self._train]
        workers, due = self._acting, step % self.updates_per_rollout == 0
        if due or not self._filled:
            # A buffer that was lost is refilled by the trained policy.
            self._fill(workers if step else replace(workers, agent=self._first_agent(method)), method.seed)
            self._before_rollout(method, due)
            if due:
                self._collect(workers, method.seed, self.rollout_steps)
        return self._draw(method, step)

    def _first_agent(self, method: LearningAgent) -> Agent:
        if self._controller is None:
            return Uniform(self.family, method.device)
        return Controlled(self.family, method.device, controller=self._controller)

    def _fill(self, workers: Workers, seed: int) -> None:
        while not self._filled:
            missing = self.warm_up_steps - self._buffer.added
            self._filled = missing <= 0 and bool(self._buffer.sizes.all())
            if (self.diverged or 0) > _MOST_DIVERGED * len(self._train) and not self._buffer.sizes.all():
                raise InputError(f"{self.family.name}: in some task every step diverges. Leave that task out.")
            if not self._filled:
                self.check_signals()
                self._collect(workers, seed, min(max(math.ceil(missing / self.environments), 1), _WARM_UP_STRIDE))

    def _before_rollout(self, method: LearningAgent, due: bool) -> None:
        """A subclass's turn, with a filled buffer. After a resume it comes whether or not a rollout is `due`."""

    def _collect(self, workers: Workers, seed: int, steps: int) -> None:
        rollout, _ = self._run(workers, seed, None, steps)
        self._episodes.add(rollout)
        tasks = torch.searchsorted(self._train.to(workers.tasks.device), rollout["task"])
        tasks, rows = gather(tasks).flatten(), gather(pack(rollout)).flatten(end_dim=1)
        if "diverged" in rollout and (void := gather(rollout["diverged"]).flatten()).any():
            tasks, rows = tasks[~void], rows[~void]
        self._buffer.add(tasks, rows)

    def _draw(self, method: LearningAgent, step: int) -> TensorDict:
        count, size = len(self._train), self.tasks_per_batch
        tasks, stream = draw_tasks(count, size, method, step, evenly=size % count == 0)
        batch: dict[str, Any] = {"transitions": self._rows(tasks, stream)}
        if method.privilege == "task":
            batch["task_parameters"] = self._parameters.index_select(0, tasks)
        return batch_of(batch, tasks.shape)

    def _rows(self, tasks: Tensor, stream: Stream) -> TensorDict:
        return self._buffer.sample(tasks, self.rows_per_task, stream)

    # Checkpoints

    def _pack(self) -> dict[str, Any]:
        return super()._pack() | {BUFFER: self._buffer.state_dict(), "episodes": self._episodes.state_dict()}

    def _unpack(self, state: dict[str, Any], method: LearningAgent, workers: Workers) -> None:
        super()._unpack(state, method, workers)
        self._episodes.load_state_dict(state["episodes"])
        if BUFFER in state:
            self._buffer.load_state_dict(state[BUFFER], workers.tasks)
        else:
            note_lost_buffer(method)
