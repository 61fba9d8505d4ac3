"""Turns an agent's episodes into files. Shapes: K tasks, E episodes per task, T steps."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.utilities import rank_zero_warn
from tensordict import TensorDict

from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.process.console import track
from lit_metarl.core.rollout import episode_return
from lit_metarl.core.storage.checkpoint import BUFFER, read_checkpoint
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.data.collectors.rounds import with_sparse_reward
from lit_metarl.data.context_replay import ContextReplayDataModule
from lit_metarl.data.datasets.files.episodes import Shape
from lit_metarl.data.datasets.files.labels import add_labels
from lit_metarl.data.datasets.writer import add_terminals, write_episode
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.methods.base import Method

# Bounds the memory.
_TRIALS_AT_ONCE = 256


def sampled_episodes(method: Method, data: TaskDataModule, episodes: int, seed: int) -> Iterator[TensorDict]:
    """(E, T) for each of the data's tasks in turn, under the protocol that the method is first scored by."""
    assert data.family is not None
    assert data.tasks is not None
    protocol: Any = data.protocols[0]
    per_trial = 1 if protocol == "offline" else method.trial_episodes(data.spec)
    repeats = math.ceil(episodes / per_trial)
    if protocol == "offline" and len({task for tasks in data.split.values() for task in tasks}) < len(data.tasks):
        raise InputError("The run leaves some tasks out of its splits, so they have no context. Use a run of all.")
    for indices in torch.arange(len(data.tasks)).split(max(1, _TRIALS_AT_ONCE // repeats)):
        trials = Trials(
            method,
            data,
            data.family,
            indices,
            repeats=repeats,
            episodes=per_trial,
            greedy=False,
            context_rows=getattr(data, "context_size", 0),
            purpose=("collect", seed, method.updates),
            labelled=True,
        )
        yield from trials.run(protocol).cpu().reshape(len(indices), repeats * per_trial, -1)[:, :episodes].unbind(0)


def buffered_episodes(path: Path, data: TaskDataModule, episodes: int) -> dict[int, TensorDict]:
    """The latest (up to E, T) whole episodes of each training task in a PEARL checkpoint's buffer."""
    state = read_checkpoint(path).get(ContextReplayDataModule.kind, {}).get(BUFFER)
    if state is None or data.family is None or not state["transitions"]["sizes"].all():
        raise InputError(f"{path}: holds no buffer of whole episodes. Give the last.ckpt of a PEARL run.")
    # With room to spare, it loads them oldest first.
    buffer = ReplayBuffer(data.spec, len(data.split["train"]), 2**62)
    buffer.load_state_dict(state["transitions"], torch.empty(0))
    return {
        task: _whole_episodes(path, with_sparse_reward(buffer.everything(index), data.family), data.family.horizon)[
            -episodes:
        ]
        for index, task in enumerate(data.split["train"])
    }


def _whole_episodes(path: Path, rows: TensorDict, horizon: int) -> TensorDict:
    """(any,) -> (any, T). One that the ring or a divergence cut short would read as terminated, so it is left out."""
    breaks = rows["terminated"][:-1] | (rows["next_observation"][:-1] != rows["observation"][1:]).any(dim=-1)
    bounds = [0, *(breaks.nonzero()[:, 0] + 1).tolist(), len(rows)]
    # An episode may begin where the last one ended, so long runs are cut too, from their end.
    spans = [
        (max(end - horizon, start), end) for start, stop in pairwise(bounds) for end in range(stop, start, -horizon)
    ]
    whole = sorted((start, end) for start, end in spans if end - start == horizon or rows["terminated"][end - 1])
    if not whole:
        raise InputError(f"{path}: a task's buffer holds no whole episode. Train with more buffer_rows.")
    starts, ends = torch.tensor(whole).T
    places = starts[:, None] + torch.arange(horizon)
    return rows[places.clamp(max=len(rows) - 1)].set("mask", places < ends[:, None])


def write_stage(root: Path, family: TaskFamily, step: int, tasks: int, logs: Iterable[TensorDict]) -> dict[str, float]:
    """Write each task's (E, T) episodes, and sum them up for the manifest. One that diverged leaves a gap."""
    returns, diverged = [], 0
    for task, episodes in zip(track(range(tasks), f"Writing step {step}"), logs, strict=True):
        parts = [
            episodes["observation"],
            episodes["action"],
            episodes["reward"][..., None],
            episodes["next_observation"],
        ]
        shape = Shape(parts[0].shape[-1], parts[1].shape[-1])
        rows, lengths = torch.cat(parts, dim=-1).float().numpy(), episodes["mask"].sum(dim=-1).tolist()
        sound = ~episodes.get("diverged", torch.zeros_like(episodes["mask"])).any(dim=1)
        if not sound.any():
            raise InputError(f"Every simulation of task {task} diverged. Use other tasks, or more episodes.")
        terminal, names, written = (episodes["terminated"] & episodes["mask"]).any(dim=1), [], {}
        for number in sound.nonzero()[:, 0].tolist():
            path = write_episode(root, task, number, step, rows[number, : lengths[number]], shape, family.images)
            names += [path.name] * bool(terminal[number])
            written[path.name] = number
        if "optimal_action" in episodes:
            labels = episodes["optimal_action"].numpy()
            add_labels(path.parent, {name: labels[number, : lengths[number]] for name, number in written.items()})
        if family.terminates:  # A length would not tell a terminal from a truncation.
            add_terminals(path.parent, names)
        returns.append(episode_return(episodes)[sound])
        diverged += int((~sound).sum())
    summary = {"return": round(float(torch.cat(returns).mean()), 4)}
    if diverged:
        rank_zero_warn(f"At step {step}, {diverged} simulation(s) diverged. Their episodes are left out.")
    return summary | ({"diverged": diverged} if diverged else {})
