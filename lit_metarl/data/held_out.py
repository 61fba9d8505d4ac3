"""Keeping held-out tasks out of training, also where they stand in a list twice. Shapes: P task parameters."""

import hashlib
from collections.abc import Mapping

from pytorch_lightning.utilities import rank_zero_warn
from torch import Tensor

from lit_metarl.envs.family import TaskFamily
from lit_metarl.runtime.errors import InputError, listing

Split = dict[str, list[int]]


def task_identities(tasks: Tensor) -> dict[int, str]:
    """From (all, P), a text for each task that is the same for two exactly if a simulator cannot tell them apart."""
    rounded = tasks.float().where(tasks.abs() > 1e-7 * tasks.abs().amax(dim=1, keepdim=True), 0)
    return {task: hashlib.blake2b(row.tobytes(), digest_size=8).hexdigest() for task, row in enumerate(rounded.numpy())}


def without_twins(owner: object, identities: Mapping[int, str], split: Split) -> Split:
    """Training gives up the tasks that equal held-out ones, and validation those that equal test tasks."""
    if split["test"] == split["train"]:
        return split
    kept, reserved = {}, set[str]()
    for name in ("test", "val", "train"):
        kept[name] = [task for task in split[name] if identities[task] not in reserved]
        reserved.update(identities[task] for task in kept[name])
    if not kept["train"]:
        raise InputError(
            f"{owner}: every training task equals a held-out one. Make them differ, or set test_tasks to train and "
            "val_tasks to 0."
        )
    if twins := [task for name in ("train", "val") for task in sorted({*split[name]} - {*kept[name]})]:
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
