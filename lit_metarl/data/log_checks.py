"""Whether logs are what a run takes them for, judged on a sample of each task's rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.utilities import rank_zero_warn
from torch import Tensor

from lit_metarl.data.agreement import replay_logs
from lit_metarl.data.sampler import Sampler
from lit_metarl.data.tasks import check_tasks
from lit_metarl.envs.family import TaskFamily
from lit_metarl.runtime.errors import InputError
from lit_metarl.runtime.random import Stream

_ROWS_PER_TASK = 256


def check_logs(
    root: Path,
    folders: Mapping[int, Path],
    sampler: Sampler,
    limit: int,
    family: TaskFamily | None,
    tasks: Tensor | None,
) -> None:
    """Refuse logs of other tasks. Warn where the units, dynamics or ends of episodes look wrong."""
    logged = sampler.sample(torch.tensor(list(folders)), _ROWS_PER_TASK, Stream(0, "check"))
    if (reach := logged["action"].abs().max()) > 1 + 1e-5:
        rank_zero_warn(f"{root}: actions reach ±{reach:.3g}, but policies act in [-1, 1]. Give their action_bounds.")
    if family is None or tasks is None:
        return
    check_tasks(folders, family, tasks, logged)
    if (agreement := replay_logs(family, tasks, list(folders), logged)) and not agreement.holds:
        rank_zero_warn(f"{root}: {agreement}")
    if not family.terminates and sampler.table.stated_terminals(limit):
        rank_zero_warn(
            f"{root}: episodes terminate early, but {family.name} never does, so they are taken "
            "to be cut off by time. If they are real terminals, set `terminates = True` in your family."
        )


def check_shifting(
    root: Path, sampler: Sampler, stages: Sequence[Mapping[str, Any]], family: TaskFamily, tasks: Tensor, train: Tensor
) -> None:
    """Refuse `shifted` if it cannot relive, in one task, another's behaviour. `stages` are the selected ones."""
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
