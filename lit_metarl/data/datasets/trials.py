"""Trials made of logged episodes, for a method that learns from sequences.

Shapes: K training tasks, N or M tasks, P task parameters, E episodes, T steps, B rows.
"""

from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent
from lit_metarl.core.errors import InputError
from lit_metarl.core.needs import LearningAgent, LoggedTrials, Logs, Sequences
from lit_metarl.core.random import Stream
from lit_metarl.data.datasets.dataset import Dataset
from lit_metarl.data.datasets.sampler import Sampler

_LONGEST_EPISODE = 10_000
_ROWS_CHECKED = 64
_TOLERANCE = 0.05


def other_tasks(own: Tensor, candidates: Tensor, stream: Stream) -> Tensor:
    """For each of the (N,) task indices, one of the (K,) sorted candidates that is not itself."""
    among = torch.isin(own, candidates)
    drawn = stream.integers(len(candidates) - among.long(), 1)[:, 0]
    return candidates[drawn + (among & (drawn >= torch.searchsorted(candidates, own)))]


def learns_from_logged_trials(agent: Agent) -> bool:
    """Whether it reads whole episodes in their order, and not scattered rows."""
    needs = agent.needs if isinstance(agent, LearningAgent) else None
    return isinstance(needs, Sequences) or (isinstance(needs, Logs) and needs.trials is not None)


def check_in_order(sampler: Sampler) -> None:
    if sampler.table.shuffled or sampler.longest > _LONGEST_EPISODE:
        found = "most have 1" if sampler.table.shuffled else f"the longest has {sampler.longest:,}"
        raise InputError(
            f"This method reads episodes of 2 to {_LONGEST_EPISODE:,} steps, and {found}. "
            "Use logs that are in order, and cut into episodes."
        )


def joined(episodes: TensorDict) -> TensorDict:
    """(N, E, T) -> (N, E × T), with all padding at the end."""
    steps = episodes.flatten(1, 2)
    return steps if steps["mask"].all() else steps.gather(1, (~steps["mask"]).byte().argsort(dim=1, stable=True))


@dataclass(frozen=True)
class LoggedEpisodes:
    """A dataset as `needs.TrainingLogs`."""

    dataset: Dataset

    def episodes(self, tasks: Tensor, count: int, stream: Stream) -> TensorDict:
        return self.dataset.sampler.episodes(tasks, count, stream)

    def other_tasks(self, tasks: Tensor, stream: Stream) -> Tensor:
        return other_tasks(tasks, self.dataset.train_tasks, stream)

    def paid_as(self, tasks: Tensor, rows: TensorDict) -> TensorDict:
        family, table = self.dataset.family, self.dataset.tasks
        assert family is not None
        assert table is not None
        reward = family.reward_of(table[tasks].to(rows["reward"]), rows)
        assert reward is not None
        rewards = {"reward": reward} | ({"sparse_reward": family.sparse_reward(reward)} if family.sparse else {})
        return rows.copy().update(rewards)

    def trials(self, tasks: Tensor, wanted: LoggedTrials, update: int, stream: Stream) -> TensorDict:
        """(M,) -> (M, E × T)."""
        episodes = self.episodes(tasks, wanted.episodes, stream)
        return joined(wanted.relabel(self, tasks, episodes, update, stream) if wanted.relabel else episodes)

    def check(self, wanted: LoggedTrials) -> None:
        dataset = self.dataset
        sampler, family, table, train = dataset.sampler, dataset.family, dataset.tasks, dataset.train_tasks
        check_in_order(sampler)
        if wanted.relabel is None:
            return
        remedy = "Set relabel_for_vae and relabel_for_learner to 0"
        if family is None or table is None:
            raise InputError(
                f"Relabelling needs a reward function, and this data has no family. {remedy}, or set family."
            )
        logged = sampler.sample(train, _ROWS_CHECKED, Stream(0, "check"))
        if (recomputed := family.reward_of(table[train].float(), logged)) is None:
            raise InputError(
                f"Relabelling needs a reward function that alone makes the task, and {family.name} has none. "
                f"{remedy}, or write `reward_of` for your own family."
            )
        if (error := (recomputed - logged["reward"]).abs().mean()) > _TOLERANCE * logged["reward"].std() + 1e-6:
            raise InputError(
                f"Relabelling needs the logs' own reward function, and that of {family.name} is off by {error:.2g} on "
                f"average. {remedy}, or correct the family and its tasks."
            )
        if len(train) < 2:
            raise InputError(f"Relabelling needs a second training task. {remedy}, or train on more.")


def rows_of(trials: TensorDict, count: int, stream: Stream) -> TensorDict:
    """(M, any) -> (M, B) real steps, each with its `position` in the trial."""
    positions = stream.integers(trials["mask"].sum(dim=1), count)
    return trials.gather(1, positions).set("position", positions)
