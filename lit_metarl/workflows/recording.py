"""`collect_from`: a dataset of what trained checkpoints do. Shapes: E episodes per task, T steps."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from tensordict import TensorDict

from lit_metarl.core.errors import InputError, listing, require_range
from lit_metarl.core.limits import LARGEST
from lit_metarl.core.settings import rebuild
from lit_metarl.core.storage.checkpoint import BUFFER, RECORD, read_checkpoint
from lit_metarl.core.storage.trust import trusted_config
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.data.collectors.rounds import with_sparse_reward
from lit_metarl.data.context_replay import ContextReplayDataModule
from lit_metarl.data.datasets.writer import new_dataset
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.methods import SAC
from lit_metarl.methods.base import Method
from lit_metarl.workflows.writing import destination, write_manifest, write_stage

# Bounds the memory.
_TRIALS_AT_ONCE = 256


def collect_from(
    checkpoints: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    episodes: int = 50,
    from_buffer: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    trust_checkpoint: bool = False,
) -> Path:
    """Like `collect`, from trained checkpoints of any method, in all tasks of their run.

    Actions are sampled. A method that learns from trials writes every episode of them, and an offline one
    takes its context from its dataset.

    Args:
        checkpoints: One or more with the same tasks. Each one's number of updates is its step in the file names.
        out: The dataset's folder. By default `data/<family>`.
        episodes: Files per task and checkpoint.
        from_buffer: For a PEARL run's training tasks, write the latest episodes of its replay instead.
        seed: Seeds the actions and the starts.
        overwrite: Replace a dataset that is already there.
        trust_checkpoint: Import the classes that someone else's checkpoint names.
    """
    require_range(1, LARGEST["episodes"], episodes=episodes)
    paths = [
        Path(path).expanduser() for path in ([checkpoints] if isinstance(checkpoints, str | Path) else checkpoints)
    ]
    methods = [Method.load_from_checkpoint(path, trust_checkpoint=trust_checkpoint).eval() for path in paths]
    if len(paths) != len({method.updates for method in methods}) or not paths:
        raise InputError(f"Checkpoints [{listing(paths)}]: give at least one, and no two of the same update.")
    config = trusted_config(paths[0], read_checkpoint(paths[0])[RECORD], ["data"], trust=trust_checkpoint)
    data = rebuild(config["data"], TaskDataModule)  # type: ignore[type-abstract]
    data.setup("collect")
    if data.family is None or data.tasks is None:
        raise InputError(f"{paths[0]}: its run has no simulator to act in. Give one that was trained with a family.")
    family, tasks = data.family, data.tasks
    for path, method in zip(paths, methods, strict=True):
        method.lineage.check_scoring(path, data)
        method.ensure_built(data.spec)

    out = destination(out, family, overwrite)
    if out.resolve() == Path(data.settings.get("data_dir", paths[0])).resolve():
        raise InputError(f"{out}: is the dataset that {paths[0]} was trained on. Choose another folder for out.")
    with new_dataset(out, overwrite) as root:
        behaviour = []
        for path, method in zip(paths, methods, strict=True):
            stored = _buffered_episodes(path, data, episodes) if from_buffer else {}
            logs = (stored.get(task, own) for task, own in enumerate(_sampled_episodes(method, data, episodes, seed)))
            policy = f"{_policy_name(method)}, buffer" if from_buffer else _policy_name(method)
            summary = write_stage(root, family, method.updates, len(tasks), logs)
            behaviour.append({"step": method.updates, "policy": policy, **summary})
        write_manifest(root, family, data.settings["task_list"], tasks, seed, behaviour)
    return out


def _policy_name(method: Method) -> str:
    if type(method) is SAC:
        return "SAC, per-task" if method.per_task else "SAC, conditioned"
    return type(method).__name__


def _sampled_episodes(method: Method, data: TaskDataModule, episodes: int, seed: int) -> Iterator[TensorDict]:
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


def _buffered_episodes(path: Path, data: TaskDataModule, episodes: int) -> dict[int, TensorDict]:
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
