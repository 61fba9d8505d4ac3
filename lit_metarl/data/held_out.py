"""Keeping held-out tasks out of training, also where they stand in a list twice."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
from pytorch_lightning.utilities import rank_zero_warn

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.tasks import Pairs

Split = dict[str, list[int]]
#: Among hundreds of tasks that are drawn along one line, this share of near twins is no sign of a mistake.
_BY_CHANCE = 0.01


def copied_logs(episodes: Mapping[int, np.ndarray]) -> Pairs:
    """From a hash of each of a task's episodes: two tasks that alone share more than half of those of one.

    An episode that many tasks share, as one that never meets a sparse reward, says nothing about any.
    """
    distinct = {task: set(own.tolist()) for task, own in episodes.items()}
    owners = defaultdict(list)
    for task, own in distinct.items():
        for episode in own:
            owners[episode].append(task)
    shared = Counter((tasks[0], tasks[1]) for tasks in owners.values() if len(tasks) == 2)
    return [pair for pair, count in shared.items() if 2 * count > min(len(distinct[task]) for task in pair)]


def without_twins(owner: object, identities: Mapping[int, str], alike: Pairs, split: Split) -> Split:
    """Training gives up the tasks that equal held-out ones, and validation those that equal test tasks."""
    if split["test"] == split["train"]:
        return split
    for first, second in alike:
        if (name := identities[first]) != (other := identities[second]):
            identities = {task: name if own == other else own for task, own in identities.items()}
    kept, reserved = {}, set[str]()
    for part in ("test", "val", "train"):
        kept[part] = [task for task in split[part] if identities[task] not in reserved]
        reserved.update(identities[task] for task in kept[part])
    if not kept["train"]:
        raise InputError(
            f"{owner}: every training task equals a held-out one. Make them differ, or set test_tasks to train and "
            "val_tasks to 0."
        )
    twins = [task for name in ("train", "val") for task in sorted({*split[name]} - {*kept[name]})]
    if len(twins) > _BY_CHANCE * len(identities):
        rank_zero_warn(f"{owner}: the tasks {listing(twins)} equal held-out ones, so they are left out.")
    return {name: kept[name] for name in split}


def note_own_split(family: TaskFamily, task_list: str | None, count: int, split: Split) -> None:
    """Its test tasks are unseen all the same, but they are not those of the published figures."""
    standard = family.standard_split(task_list, count)["test"]
    if split["test"] != split["train"] and isinstance(standard, list) and set(standard) & set(split["train"]):
        rank_zero_warn(
            f"{family.name}: tasks that its list holds out will be trained on. For the list's own split, leave "
            "test_tasks out, or for a dataset set it to standard. To score fewer tasks, set evaluation.tasks."
        )
