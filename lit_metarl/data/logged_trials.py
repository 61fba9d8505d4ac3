"""Trials made of logged episodes, for a method that learns from sequences.

Shapes: K training tasks, N or M tasks, P task parameters, E episodes, T steps, B rows.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import LoggedTrials
from lit_metarl.data.sampler import Sampler
from lit_metarl.envs.family import TaskFamily
from lit_metarl.runtime.errors import InputError
from lit_metarl.runtime.random import Stream

_LONGEST_EPISODE = 10_000
_ROWS_CHECKED = 64
_TOLERANCE = 0.05


def other_tasks(own: Tensor, candidates: Tensor, stream: Stream) -> Tensor:
    """For each of the (N,) task indices, one of the (K,) sorted candidates that is not itself."""
    among = torch.isin(own, candidates)
    drawn = stream.integers(len(candidates) - among.long(), 1)[:, 0]
    return candidates[drawn + (among & (drawn >= torch.searchsorted(candidates, own)))]


def relabel(family: TaskFamily, tasks: Tensor, rows: TensorDict) -> TensorDict:
    """(N, T) rows with the rewards that the (N, P) tasks would have paid."""
    reward = family.reward_of(tasks.to(rows["reward"]), rows)
    assert reward is not None
    rewards = {"reward": reward} | ({"sparse_reward": family.sparse_reward(reward)} if family.sparse else {})
    return rows.copy().update(rewards)


def joined(episodes: TensorDict) -> TensorDict:
    """(N, E, T) -> (N, E × T), with all padding at the end."""
    steps = episodes.flatten(1, 2)
    return steps if steps["mask"].all() else steps.gather(1, (~steps["mask"]).byte().argsort(dim=1, stable=True))


def check_trials(
    wanted: LoggedTrials, sampler: Sampler, family: TaskFamily | None, table: Tensor | None, train: Tensor
) -> None:
    """`table` has all tasks' parameters, and `train` the training tasks' indices."""
    if sampler.table.shuffled or sampler.longest > _LONGEST_EPISODE:
        found = "most have 1" if sampler.table.shuffled else f"the longest has {sampler.longest:,}"
        raise InputError(
            f"Trials are made of episodes of 2 to {_LONGEST_EPISODE:,} steps, and {found}. "
            "Use logs that are in order, and cut into episodes."
        )
    if not any(wanted.relabelled):
        return
    remedy = "Set relabel_for_vae and relabel_for_learner to 0"
    if family is None or table is None:
        raise InputError(f"Relabelling needs a reward function, and this data has no family. {remedy}, or set family.")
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


def sample_trials(
    sampler: Sampler,
    tasks: Tensor,
    episodes: int,
    relabelled: float,
    family: TaskFamily | None,
    table: Tensor | None,
    train: Tensor,
    stream: Stream,
) -> TensorDict:
    """(M,) -> (M, E × T). That share of them begin with an episode of another training task, relabelled."""
    own = sampler.episodes(tasks, episodes, stream)
    if relabelled:
        assert family is not None
        assert table is not None
        swapped = stream.uniform(tasks.float()) < relabelled
        foreign = sampler.episodes(other_tasks(tasks, train, stream), 1, stream)[:, 0]
        own[:, 0] = relabel(family, table[tasks], foreign).where(swapped, own[:, 0])
    return joined(own)


def rows_of(trials: TensorDict, count: int, stream: Stream) -> TensorDict:
    """(M, any) -> (M, B) real steps, each with its `position` in the trial."""
    positions = stream.integers(trials["mask"].sum(dim=1), count)
    return trials.gather(1, positions).set("position", positions)
