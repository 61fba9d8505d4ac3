"""Evaluation protocols. A protocol is only a choice of where an episode's context comes from.

Shapes: N trials (a task and a repeat), E episodes, T steps, P task parameters.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Agent, Belief, Delegating
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.needs import LearningAgent
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import Uniform, replay_in_tasks, run_episode
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.datasets.trials import other_tasks
from lit_metarl.data.offline import OfflineDataModule

ProtocolName = Literal["offline", "online", "buffer", "non_prior", "shifted"]
#: From the episodes so far and the belief that the last one ended with, to the next one's belief.
NextBelief = Callable[[list[TensorDict], Belief], Belief]

_CONTEXT_KEYS = ("observation", "action", "reward", "sparse_reward", "next_observation", "terminated", "truncated")


class TaskSource(Protocol):
    """A list of tasks with its split. Every DataModule is one, and may have logs or a buffer besides."""

    @property
    def tasks(self) -> Tensor | None: ...

    @property
    def split(self) -> dict[str, list[int]]: ...

    @property
    def task_seed(self) -> int: ...


@contextmanager
def evaluating(agent: Agent) -> Iterator[None]:
    """Switch layers such as dropout off, and leave each as it was found."""
    modes = {}
    if isinstance(agent, nn.Module):
        modes = {module: module.training for module in agent.modules()}
        agent.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@dataclass(frozen=True)
class Trials:
    """One batch of `repeats` trials in each of the tasks with the given `indices`."""

    agent: Agent
    data: TaskSource
    family: TaskFamily
    indices: Tensor
    repeats: int
    episodes: int
    greedy: bool
    prior_episodes: int = 0
    context_rows: int = 0
    #: Under `non_prior`, follow the timing of CSRO's code.
    late_inference: bool = False
    #: Names the draws. Evaluations share theirs.
    purpose: tuple[str | int, ...] = ()
    #: The (any, P) tasks that the indices refer to, if not the data's.
    table: Tensor | None = None
    #: Add the `mean` and `variance` that a belief inferred when each episode began.
    keep_posterior: bool = False
    #: Add each step's `optimal_action`, if the family has a controller.
    labelled: bool = False

    @property
    def _all_tasks(self) -> Tensor:
        table = self.data.tasks if self.table is None else self.table
        assert table is not None
        return table

    @property
    def each_index(self) -> Tensor:
        """(N,)."""
        return self.indices.repeat_interleave(self.repeats)

    @property
    def tasks(self) -> Tensor:
        """(N, P)."""
        return self._all_tasks[self.each_index].to(self.agent.device, self.agent.dtype)

    def in_tasks(self, table: Tensor) -> "Trials":
        """The same trials in all of some (any, P) other tasks."""
        return replace(self, indices=torch.arange(len(table)), table=table)

    def stream(self, name: str, device: torch.device | str = "cpu") -> Stream:
        """Gives a trial the same draws at every evaluation, whichever others share its batch."""
        rows = (self.indices[:, None] * self.repeats + torch.arange(self.repeats)).flatten()
        total = len(self._all_tasks) * self.repeats
        return Stream(self.data.task_seed, *self.purpose, name, device=device, share=(rows, total))

    def run(self, protocol: ProtocolName) -> TensorDict:
        """(N, E, T) transitions. Unless it is `online`, the context gains `context_rows` before each episode."""
        if protocol == "online":
            return self._run(self._own_belief)
        rows = self.context(protocol, self.episodes * self.context_rows)
        ahead = 0 if self.late_inference and protocol == "non_prior" else 1

        def belief(episodes: list[TensorDict], _: Belief) -> Belief:
            known = (len(episodes) + ahead) * self.context_rows
            return self.agent.condition(rows[:, :known]) if known else self.agent.prior(len(rows))

        return self._run(belief)

    def run_once(self, protocol: ProtocolName, rows: int) -> TensorDict:
        """(N, 1, T): one episode on a context of so many rows."""
        agent = self.agent
        belief = agent.condition(self.context(protocol, rows)) if rows else agent.prior(len(self.each_index))
        return replace(self, episodes=1, prior_episodes=0, purpose=(*self.purpose, "once"))._run(lambda *_: belief)

    def context(self, protocol: ProtocolName, rows: int) -> TensorDict:
        """(N, rows)."""
        return self.agent.to_own_device(PROTOCOLS[protocol](self, rows)[:, :rows])

    def _own_belief(self, episodes: list[TensorDict], belief: Belief) -> Belief:
        if len(episodes) == self.prior_episodes > 1:  # Each of those began from the prior: join them.
            return self.agent.condition(TensorDict.cat(episodes, dim=1))
        return belief

    def _run(self, next_belief: NextBelief) -> TensorDict:
        agent, tasks = self.agent, self.tasks
        stream, starts = self.stream("actions", agent.device), self.stream("starts")
        prior = belief = agent.prior(len(tasks))
        episodes: list[TensorDict] = []
        adapting = self.episodes - self.family.scored_episodes(self.episodes)
        for index in range(self.episodes):
            if index <= adapting:
                first = prior if index < self.prior_episodes else next_belief(episodes, belief)
            greedy = self.greedy and (index >= adapting or self.family.scoring is None)
            episode, belief = run_episode(
                agent, first, self.family, tasks, greedy=greedy, stream=stream, starts=starts, labelled=self.labelled
            )
            if self.keep_posterior and "variance" in belief:
                episode.update(belief.select("mean", "variance").unsqueeze(1).expand(episode.shape))
            episodes.append(episode)
        return TensorDict.stack(episodes, dim=1)


# Each protocol gives at least so many rows of context for every trial.


def _offline(trials: Trials, rows: int) -> TensorDict:
    """The task's logs."""
    assert isinstance(trials.data, OfflineDataModule)
    return trials.data.logs(trials.agent, trials.each_index, rows, trials.stream("logs"))


def _buffer(trials: Trials, rows: int) -> TensorDict:
    """The buffer that the encoder now trains on."""
    assert isinstance(trials.data, TaskDataModule)
    assert isinstance(trials.agent, LearningAgent)
    return trials.data.buffer_context(trials.agent, trials.each_index, rows, trials.stream("buffer"))


def _shifted(trials: Trials, rows: int) -> TensorDict:
    """What one other training task's behaviour did, with the outcomes that it has in this task."""
    data, agent = trials.data, trials.agent
    assert isinstance(data, OfflineDataModule)
    own = trials.each_index if trials.table is None else torch.full_like(trials.each_index, -1)
    others = other_tasks(own, torch.tensor(data.split["train"]), trials.stream("other tasks"))
    logs = agent.to_own_device(data.logs(agent, others, rows, trials.stream("other logs")))
    return replay_in_tasks(trials.family, trials.tasks, logs)


def _online(trials: Trials, rows: int) -> TensorDict:
    """The agent's own episodes, from the prior on."""
    return replace(trials, episodes=math.ceil(rows / trials.family.horizon)).run("online").flatten(1)


class _RandomAtFirst(Delegating):
    """For one episode: that agent, but with uniform actions on the first `steps`."""

    def __init__(self, agent: Agent, family: TaskFamily, steps: int) -> None:
        super().__init__(agent)
        self._uniform, self._left = Uniform(family, agent.device), steps
        vars(self).update(privilege=agent.privilege)

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        self._left -= 1
        actor = self._uniform if self._left >= 0 else self.agent
        return actor.act(belief, observation, greedy=greedy, stream=stream).select("action")


def _non_prior(trials: Trials, rows: int) -> TensorDict:
    """Episodes that are never scored. The first half act uniformly, and each later one samples, given all before it."""
    agent, family, tasks = trials.agent, trials.family, trials.tasks
    stream, starts = trials.stream("exploring", agent.device), trials.stream("exploring starts")
    count, episodes = math.ceil(rows / family.horizon), list[TensorDict]()
    # CSRO's code switches at exactly half of the steps, and infers nothing during its prior episodes.
    random_steps = count * family.horizon // 2 if trials.late_inference else math.ceil(count / 2) * family.horizon
    uninformed = max(trials.prior_episodes * trials.late_inference, 1)
    for index in range(count):
        left = random_steps - index * family.horizon
        actor: Agent = Uniform(family, agent.device) if left >= family.horizon else agent
        informed = actor is agent and index >= uninformed
        belief = agent.condition(TensorDict.cat(episodes, dim=1)) if informed else actor.prior(len(tasks))
        actor = _RandomAtFirst(agent, family, left) if 0 < left < family.horizon else actor
        episode, _ = run_episode(actor, belief, family, tasks, greedy=False, stream=stream, starts=starts)
        episodes.append(episode.select(*_CONTEXT_KEYS, "mask", strict=False))
    return TensorDict.cat(episodes, dim=1)


PROTOCOLS: dict[str, Callable[[Trials, int], TensorDict]] = {
    "offline": _offline,
    "online": _online,
    "buffer": _buffer,
    "non_prior": _non_prior,
    "shifted": _shifted,
}
#: Those that need nothing stored about the task itself.
FOR_ANY_TASK = ("online", "non_prior", "shifted")
