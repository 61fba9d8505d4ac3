"""Turns an agent's episodes into files. Shapes: K tasks, E episodes per task, T steps."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.utilities import rank_zero_warn
from tensordict import TensorDict

from lit_metarl.callbacks.protocols import Trials
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.episodes import Shape
from lit_metarl.data.writer import write_episode
from lit_metarl.methods.base import Method
from lit_metarl.rollout import episode_return
from lit_metarl.runtime.console import track
from lit_metarl.runtime.errors import InputError

# Bounds the memory.
_TRIALS_AT_ONCE = 256


def sampled_episodes(method: Method, data: TaskDataModule, episodes: int, seed: int) -> Iterator[TensorDict]:
    """(E, T) for each of the data's tasks in turn, under the protocol that the method is first scored by."""
    assert data.family is not None
    assert data.tasks is not None
    per_trial = data.spec.episodes or 1
    repeats = math.ceil(episodes / per_trial)
    protocol: Any = data.protocols[0]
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
        )
        yield from trials.run(protocol).cpu().reshape(len(indices), repeats * per_trial, -1)[:, :episodes].unbind(0)


def write_stage(root: Path, step: int, tasks: int, logs: Iterable[TensorDict]) -> dict[str, float]:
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
        for number in sound.nonzero()[:, 0].tolist():
            write_episode(root, task, number, step, rows[number, : lengths[number]], shape)
        returns.append(episode_return(episodes)[sound])
        diverged += int((~sound).sum())
    summary = {"return": round(float(torch.cat(returns).mean()), 4)}
    if diverged:
        rank_zero_warn(f"At step {step}, {diverged} simulation(s) diverged. Their episodes are left out.")
    return summary | ({"diverged": diverged} if diverged else {})
