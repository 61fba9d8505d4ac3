"""Whether logs are what a run takes them for, judged on a sample of each task's rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.data.datasets.checks.dynamics import MISMATCH_REMEDY, check_starts, replay_logs
from lit_metarl.data.datasets.sampler import Sampler
from lit_metarl.data.datasets.tasks import check_tasks

_ROWS_PER_TASK, _STARTS_PER_TASK = 256, 16
#: Bounds the memory that a sample of images takes.
_MOST_NUMBERS = 2**26


def check_against_family(
    root: Path,
    folders: Mapping[int, Path],
    sampler: Sampler,
    family: TaskFamily,
    tasks: Tensor,
    *,
    allow_mismatch: bool,
) -> None:
    """Refuse logs of other tasks, and unless that is allowed, of other dynamics, starts or ends of episodes."""
    indices, stream = torch.tensor(list(folders)), Stream(0, "check")
    rows = min(_ROWS_PER_TASK, max(_MOST_NUMBERS // (len(indices) * family.observation_size), 4))
    logged = sampler.sample(indices, rows, stream)
    check_tasks(folders, family, tasks, logged)
    if allow_mismatch:
        return
    if (replayed := replay_logs(family, tasks, list(folders), logged)) and not replayed.holds:
        raise InputError(f"{root}: {replayed} {MISMATCH_REMEDY}")
    starts = sampler.beginnings(indices.repeat(_STARTS_PER_TASK), 1, stream)
    check_starts(root, family, tasks[indices], [logged["observation"], starts["observation"]])
    if not family.terminates and sampler.table.stated_terminals(sampler.longest):
        raise InputError(
            f"{root}: episodes terminate early, but {family.name} never does. Set `terminates = True` in your family, "
            "or set allow_mismatch to take them for time limits."
        )


def check_shifting(
    root: Path, sampler: Sampler, stages: Sequence[Mapping[str, Any]], family: TaskFamily, tasks: Tensor, train: Tensor
) -> None:
    """Refuse `shifted` if it cannot replay, in one task, another's behaviour. `stages` are the selected ones."""
    at_random = stages and all(stage.get("random_share") == 1 for stage in stages)
    # Every task gets the same draws, so copies of one log give the same rows.
    logged = sampler.sample(train, _ROWS_PER_TASK, Stream(0, "check", share=(torch.zeros_like(train), 1)))
    if at_random or (logged["action"] == logged["action"][0]).all():
        raise InputError(
            f"{root}: the training tasks' logs come from only one behaviour policy, so `shifted` has no "
            "other to take. Select more tasks or steps, or leave it out of evaluation.protocols."
        )
    if family.place(tasks[train].float(), logged["observation"][:, 0]) is None:
        raise InputError(
            f"{family.name} cannot go to the state behind a logged observation, which `shifted` needs. "
            "Write `place` for your family, or leave it out of evaluation.protocols."
        )
