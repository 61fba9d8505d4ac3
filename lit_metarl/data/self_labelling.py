"""The DataModule for SMAC: labelled logs first, and then episodes that the method labels itself.

Shapes: K training tasks, G generated ones, M tasks of a batch, N episodes, P task parameters, Z latent size.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import Labeller, LearningAgent, SelfLabelling, needs_of
from lit_metarl.core.random import Stream
from lit_metarl.core.storage.checkpoint import BUFFER
from lit_metarl.data.buffers.replay import ReplayBuffer, draw_tasks
from lit_metarl.data.collectors.rounds import Contexts, Memory, Phases, Round, choose_tasks
from lit_metarl.data.loaders import Updates
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.data.simulated import note_lost_buffer
from lit_metarl.envs.decoded import DecodedFamily


def _labeller(method: LearningAgent) -> Labeller:
    return needs_of(method, SelfLabelling).labeller


class SelfLabellingDataModule(OfflineDataModule):
    """Streams logs for the method's `offline_updates`. After that, rounds of its own episodes join them.

    No reward of the environment reaches those. Each is labelled by the method's decoder, with a z drawn from
    its task's logs. The other arguments are `OfflineDataModule`'s, and the defaults those of SMAC's authors.

    Args:
        data_dir: The folder that holds goal_idx0, goal_idx1, ...
        updates_per_round: Updates between rounds.
        tasks_per_round: How many tasks a round collects in.
        prior_episodes: In each of those, with z from the prior. They join the contexts and the transitions.
        posterior_episodes: Then one after another, with z from the round's episodes so far. They are context too.
        extra_episodes: Then with z from all of those. They are never context.
        label_rows: Logged rows that an episode's label z is inferred from.
        generated_tasks: G further tasks to train on and score. Each is a fixed z from the prior, in the
            dynamics of a training task, and begins with `prior_episodes`.
        explore: Which tasks the rounds collect in: `train`, `generated`, `both` or `none`.
        buffer_rows: The latest collected transitions that are kept of each task.
    """

    kind = "SelfLabellingDataModule"
    protocols = (*OfflineDataModule.protocols, "buffer")

    def __init__(
        self,
        data_dir: str | Path,
        *,
        updates_per_round: int = 16_000,
        tasks_per_round: int = 5,
        prior_episodes: int = 3,
        posterior_episodes: int = 0,
        extra_episodes: int = 2,
        label_rows: int = 256,
        generated_tasks: int = 0,
        explore: Literal["train", "generated", "both", "none"] = "train",
        buffer_rows: int = 1_000_000,
        **settings: Any,
    ) -> None:
        super().__init__(data_dir, **settings)
        require_range(1, updates_per_round=updates_per_round, tasks_per_round=tasks_per_round)
        require_range(1, label_rows=label_rows, buffer_rows=buffer_rows)
        require_range(0, generated_tasks=generated_tasks)
        require_choice("explore", explore, ("train", "generated", "both", "none"))
        if self.distinct_tasks:
            raise InputError("SMAC draws the tasks of a batch with replacement. Turn distinct_tasks off.")
        if self.episode_contexts:
            raise InputError("SMAC's buffer does not keep where episodes begin. Use consecutive_contexts.")
        if explore == "generated" and not generated_tasks:
            raise InputError("explore is generated, but there are none. Set generated_tasks.")
        self._reading = replace(self._reading, labelled=True)
        self.phases = Phases(prior_episodes, posterior_episodes, extra_episodes)
        self.updates_per_round, self.tasks_per_round, self.label_rows = updates_per_round, tasks_per_round, label_rows
        self.generated_tasks, self.explore, self.buffer_rows = generated_tasks, explore, buffer_rows
        self._running: TaskFamily | None = None
        self._memory: Memory | None = None
        self._loaded: dict[str, Any] | None = None

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        if self.family is None:
            raise InputError(f"{self.data_dir}: SMAC's second phase needs an environment to act in. Set family.")
        self._running, self._logged_rows = self.family.twin(), self.sampler.counts[self.dataset.train_tasks]
        if self.context_size > (fewest := int(self._logged_rows.min())):
            raise InputError(f"context_size is {self.context_size}, but a task's logs have {fewest} rows. Lower it.")
        if stage == "fit" and self.trainer is not None and self.trainer.global_step == 0:
            self.env_steps, self.diverged, self._memory, self._loaded = 0, None, None, None
        self.fingerprint += f" with {self.generated_tasks} generated tasks"

    def simulators(self) -> list[TaskFamily]:
        return super().simulators() + ([] if self._running is None else [self._running])

    def changed(self) -> str:
        return f"{super().changed()}, and keep generated_tasks"

    # Tasks. Below, they are numbered from 0 to K + G.

    def generated(self, method: LearningAgent) -> tuple[TaskFamily, Tensor] | None:
        assert self.family is not None
        if not self.generated_tasks:
            return None
        return DecodedFamily(self.family, _labeller(method).label), self._table(method)[len(self.dataset.train_tasks) :]

    def _table(self, method: LearningAgent) -> Tensor:
        """(K + G, P + Z): each task's dynamics, and the z that it has if it is a generated one."""
        assert self.tasks is not None
        count = len(self.dataset.train_tasks)
        dynamics = self.tasks[self.dataset.train_tasks[torch.arange(count + self.generated_tasks) % count]]
        latents = Stream(method.seed, "generated").normal(
            dynamics.new_empty(len(dynamics), _labeller(method).latent_size)
        )
        return torch.cat([dynamics, latents], dim=1).to(method.device, method.dtype)

    def _logs(
        self, method: LearningAgent, tasks: Tensor, rows: int, stream: Stream, ordered: bool = False
    ) -> TensorDict:
        """For a generated task, rows that mean nothing."""
        folders = self.dataset.train_tasks[tasks.cpu() % len(self.dataset.train_tasks)]
        logs = self.sampler.sample(folders, rows, stream, ordered=ordered)
        return _labeller(method).as_labelled(method.to_own_device(logs))

    # Collecting

    def _labelled_tasks(self, method: LearningAgent) -> Callable[[Tensor, Stream], Tensor]:
        table, size = self._table(method), _labeller(method).latent_size

        def parameters(tasks: Tensor, stream: Stream) -> Tensor:
            inferred = _labeller(method).infer_latent(self._logs(method, tasks, self.label_rows, stream), stream)
            dynamics, generated = table[tasks].tensor_split([-size], dim=1)
            return torch.cat(
                [dynamics, inferred.where(tasks[:, None] < len(self.dataset.train_tasks), generated)], dim=1
            )

        return parameters

    def _collect(self, method: LearningAgent, memory: Memory, tasks: Tensor, phases: Phases, *name: str | int) -> None:
        assert self._running is not None
        if len(tasks):
            family = DecodedFamily(self._running, _labeller(method).label)
            contexts = Contexts(self.spec, self.context_size)
            collector = Round(method, family, self._labelled_tasks(method), contexts, name, self.check_signals)
            for_contexts, everything = collector.run(tasks, phases)
            memory.add(for_contexts, everything)
            self.count_steps(len(everything.tasks) + everything.diverged, everything.diverged or None)

    # Batches

    def train_dataloader(self) -> Updates:
        method = self.method
        offline, online = self.batches(method), partial(self.batch_at, method)
        first_online = needs_of(method, SelfLabelling).offline_updates
        return self.updates(lambda step: (offline if step < first_online else online)(step))

    def batch_at(self, method: LearningAgent, step: int) -> TensorDict:
        """This rank's share of a batch of the second phase, after any round that is due."""
        memory, count = self._opened(method, step), len(self.dataset.train_tasks)
        if (step - needs_of(method, SelfLabelling).offline_updates) % self.updates_per_round == 0:
            everyone = torch.arange(count + self.generated_tasks, device=method.device)
            explored = {
                "train": everyone[:count],
                "generated": everyone[count:],
                "both": everyone,
                "none": everyone[:0],
            }
            chosen = choose_tasks(explored[self.explore], self.tasks_per_round, Stream(method.seed, "round", step))
            self._collect(method, memory, chosen, self.phases, "round", step)
        tasks, stream = draw_tasks(count + self.generated_tasks, self.tasks_per_batch, method, step)
        context = self._mixed(method, memory.contexts, tasks, self.context_size, stream, self.consecutive_contexts)
        transitions = self._mixed(method, memory.transitions, tasks, self.rows_per_task, stream)
        return TensorDict({"context": context, "transitions": transitions}, batch_size=[len(tasks)])

    def _mixed(
        self,
        method: LearningAgent,
        buffer: ReplayBuffer,
        tasks: Tensor,
        rows: int,
        stream: Stream,
        ordered: bool = False,
    ) -> TensorDict:
        """(M, rows), uniformly from each task's logs and collected rows together. Ordered ones have one source."""
        logged = self._logs(method, tasks, rows, stream, ordered)
        own = method.to_own_device(buffer.sample(tasks, rows, stream, ordered=ordered))
        counts = torch.cat([self._logged_rows, self._logged_rows.new_zeros(self.generated_tasks)])[tasks.cpu()]
        places = stream.integers(counts + buffer.sizes.cpu()[tasks.cpu()], 1 if ordered else rows).expand(-1, rows)
        return logged.where((places < counts[:, None]).to(method.device), own)

    def buffer_context(self, method: LearningAgent, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        own = torch.searchsorted(self.dataset.train_tasks, tasks)
        return self._mixed(method, (self._memory or self._empty_memory()).contexts, own, rows, stream)

    # Checkpoints

    def _empty_memory(self) -> Memory:
        return Memory(self.spec, len(self.dataset.train_tasks) + self.generated_tasks, self.buffer_rows)

    def _opened(self, method: LearningAgent, step: int) -> Memory:
        if self._memory is None:
            memory, count = self._empty_memory(), len(self.dataset.train_tasks)
            if self._loaded and BUFFER in self._loaded:
                memory.load_state_dict(self._loaded[BUFFER], self._table(method))
            else:
                if self.env_steps:
                    note_lost_buffer(method)
                generated = torch.arange(count, count + self.generated_tasks, device=method.device)
                self._collect(method, memory, generated, Phases(self.phases.prior), "generated", step)
            self._memory, self._loaded = memory, None
        return self._memory

    def state_dict(self) -> dict[str, Any]:
        state = {"env_steps": self.env_steps, "diverged": self.diverged}
        return state | {BUFFER: self._memory.state_dict()} if self._memory else self._loaded or state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The buffers must wait until the method is on its device.
        self.env_steps, self.diverged, self._memory, self._loaded = state["env_steps"], state["diverged"], None, state
