"""Dividing a list of tasks into disjoint training, validation and test tasks."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from lit_metarl.core.errors import InputError, listing, require_choice
from lit_metarl.core.tasks import Portion

SPLITS = ("train", "val", "test")


def split_tasks(
    count: int, *, train: Portion | None, val: Portion, test: Portion, shuffle: bool, seed: int
) -> dict[str, list[int]]:
    """Sorted task indices by split. Training takes what is left unless it is given.

    Test tasks are chosen first, so they stay the same when validation tasks are carved out.
    """
    portions = {"test": test, "val": val, "train": train}
    split = {name: _named(name, portion, count) for name, portion in portions.items() if isinstance(portion, Sequence)}
    for first, second in combinations(split, 2):
        if shared := sorted(set(split[first]) & set(split[second])):
            raise InputError(
                f"{first}_tasks and {second}_tasks overlap in {listing(shared)}. Give each task one split."
            )

    # RandomState's sequence is frozen across NumPy versions. Unshuffled, the last tasks are the test tasks.
    order = np.random.RandomState(seed).permutation(count).tolist() if shuffle else range(count)[::-1]
    taken = {task for tasks in split.values() for task in tasks}
    free = [task for task in order if task not in taken]
    for name, portion in portions.items():
        if not isinstance(portion, Sequence):
            size = len(free) if portion is None else _size(name, portion, count)
            if size > len(free):
                raise InputError(
                    f"{name}_tasks asks for {size} tasks, but only {len(free)} of {count} are left "
                    "without overlap. Ask for fewer."
                )
            if name == "train" and not shuffle:
                free.reverse()
            split[name], free = sorted(free[:size]), free[size:]
    if not split["train"]:
        raise InputError(f"None of the {count} tasks is left for training. Lower val_tasks or test_tasks.")
    return {name: split[name] for name in SPLITS}


def split_or_share(
    count: int, *, train: Portion | None, val: Portion, test: Portion | str, shuffle: bool, seed: int
) -> dict[str, list[int]]:
    """Like `split_tasks`, but `test` may be "train": then nothing is held out, and the training tasks are scored."""
    if not isinstance(test, str):
        return split_tasks(count, train=train, val=val, test=test, shuffle=shuffle, seed=seed)
    require_choice("test_tasks", test, ["train"])
    split = split_tasks(count, train=train, val=val, test=0, shuffle=shuffle, seed=seed)
    return split | {"test": split["train"]}


def _named(name: str, tasks: Sequence[int], count: int) -> list[int]:
    if unknown := [task for task in tasks if not 0 <= task < count]:
        raise InputError(f"{name}_tasks names {listing(unknown)}. Use the indices 0 to {count - 1}.")
    if len(set(tasks)) < len(tasks):
        raise InputError(f"{name}_tasks names a task twice. Name each once.")
    return sorted(int(task) for task in tasks)


def _size(name: str, portion: float, count: int) -> int:
    if 0 < portion < 1:
        return max(1, round(portion * count))
    if portion < 0 or (isinstance(portion, float) and portion != 0):  # 1.0 could mean one task or all.
        raise InputError(f"{name}_tasks is {portion}. Give a count, a fraction below 1, or a list of indices.")
    return int(portion)
