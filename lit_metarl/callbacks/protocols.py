"""Evaluation protocols. A protocol is only a choice of where an episode's context comes from.

Shapes: N trials (a task and a repeat), E episodes, T steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import Belief
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.envs.family import TaskFamily
from lit_metarl.methods.base import Method
from lit_metarl.rollout import run_episode
from lit_metarl.runtime.random import Stream

ProtocolName = Literal["offline", "online", "buffer"]
#: From the episodes so far and the belief that the last one ended with, to the next one's belief.
NextBelief = Callable[[list[TensorDict], Belief], Belief]


@dataclass(frozen=True)
class Trials:
    """One batch of `repeats` trials in each of the tasks with the given `indices`."""

    method: Method
    data: TaskDataModule
    family: TaskFamily
    indices: Tensor
    repeats: int
    episodes: int
    greedy: bool
    prior_episodes: int = 0
    context_rows: int = 0
    #: Names the draws. Evaluations share theirs.
    purpose: tuple[str | int, ...] = ()
    #: The (any, P) tasks that the indices refer to, if not the data's.
    table: Tensor | None = None

    @property
    def _all_tasks(self) -> Tensor:
        table = self.data.tasks if self.table is None else self.table
        assert table is not None
        return table

    @property
    def tasks(self) -> Tensor:
        """(N, P)."""
        return self._all_tasks[self.indices.repeat_interleave(self.repeats)].to(self.method.device, self.method.dtype)

    def stream(self, name: str, device: torch.device | str = "cpu") -> Stream:
        """Gives a trial the same draws at every evaluation, whichever others share its batch."""
        rows = (self.indices[:, None] * self.repeats + torch.arange(self.repeats)).flatten()
        share = (rows, len(self._all_tasks) * self.repeats)
        return Stream(self.data.task_seed, *self.purpose, name, device=device, share=share)

    def run(self, protocol: ProtocolName) -> TensorDict:
        """(N, E, T) transitions."""
        agent, tasks = self.method, self.tasks
        next_belief = PROTOCOLS[protocol](self)
        stream, starts = self.stream("actions", agent.device), self.stream("starts")
        prior = belief = agent.prior(len(tasks))
        episodes: list[TensorDict] = []
        for index in range(self.episodes):
            belief = prior if index < self.prior_episodes else next_belief(episodes, belief)
            episode, belief = run_episode(
                agent, belief, self.family, tasks, greedy=self.greedy, stream=stream, starts=starts
            )
            episodes.append(episode)
        return TensorDict.stack(episodes, dim=1)


def _offline(trials: Trials) -> NextBelief:
    """Each episode adds `context_rows` random rows of the task's logs. The agent's own steps never enter."""
    assert isinstance(trials.data, OfflineDataModule)
    indices = trials.indices.repeat_interleave(trials.repeats)
    logs = trials.data.sampler.sample(indices, trials.episodes * trials.context_rows, trials.stream("logs"))
    return _growing(trials, logs)


def _buffer(trials: Trials) -> NextBelief:
    """Likewise, from the buffer that the encoder now trains on."""
    indices, rows = trials.indices.repeat_interleave(trials.repeats), trials.episodes * trials.context_rows
    return _growing(trials, trials.data.buffer_context(trials.method, indices, rows, trials.stream("buffer")))


def _growing(trials: Trials, rows: TensorDict) -> NextBelief:
    rows = trials.method.to_own_device(rows)
    return lambda episodes, _: trials.method.condition(rows[:, : (len(episodes) + 1) * trials.context_rows])


def _online(trials: Trials) -> NextBelief:
    """The context is all that the agent has seen in this trial."""

    def next_belief(episodes: list[TensorDict], belief: Belief) -> Belief:
        if len(episodes) == trials.prior_episodes > 1:  # Each of those began from the prior: join them.
            return trials.method.condition(TensorDict.cat(episodes, dim=1))
        return belief

    return next_belief


PROTOCOLS: dict[str, Callable[[Trials], NextBelief]] = {"offline": _offline, "online": _online, "buffer": _buffer}
