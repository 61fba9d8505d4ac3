"""Logged steps in their order, for the methods that learn in context.

A history is one learner's episodes in one task. In goal_idx folders it is the files of one number, by their step. Where
a task's files have only one step, and in every other format, it is all of the task's episodes as they are stored.

Shapes: M tasks of a batch, A action size.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError
from lit_metarl.core.needs import Demonstrations, Histories, LabelledSteps, Sequences
from lit_metarl.core.random import Stream
from lit_metarl.data.datasets.dataset import Dataset
from lit_metarl.data.datasets.files.labels import LABELS, read_labels
from lit_metarl.data.datasets.formats.goal_idx import GoalIdx
from lit_metarl.data.datasets.trials import check_in_order

#: In standard errors. Shuffled logs show that much progress about once in a thousand.
_LEAST_PROGRESS = 3


def sequences_for(dataset: Dataset, needs: Sequences) -> "Windows | Episodes":
    """What draws a method's batches. It refuses logs that the method cannot learn from."""
    if isinstance(needs, Demonstrations):
        return Episodes(dataset, needs)
    assert isinstance(needs, Histories | LabelledSteps)
    return Windows(dataset, needs)


class Episodes:
    """Serves `Demonstrations`."""

    def __init__(self, dataset: Dataset, needs: Demonstrations) -> None:
        check_in_order(dataset.sampler)
        self._sampler, self._count, returns = dataset.sampler, needs.episodes, dataset.sampler.returns()
        best = [returns[dataset.sampler.episodes_of(task)].max() for task in dataset.split["train"]]
        self._target = float(np.mean(best))

    def batch(self, tasks: Tensor, stream: Stream) -> dict[str, TensorDict | Tensor]:
        episodes = self._sampler.episodes(tasks, self._count, stream)
        return {"sequences": episodes, "target_return": torch.full(tasks.shape, self._target)}


class Windows:
    """Serves `Histories` and `LabelledSteps`. Its places count the rows of all histories, laid end to end."""

    def __init__(self, dataset: Dataset, needs: Histories | LabelledSteps) -> None:
        sampler = self._sampler = dataset.sampler
        self._steps, every = needs.steps, needs.every if isinstance(needs, Histories) else 1
        whole = {task: _histories(dataset, task) for task in sampler.table.spans}
        self._labels: Tensor | None = None
        if isinstance(needs, Histories):
            check_in_order(sampler)
            _check_progress(dataset, [history for task in dataset.split["train"] for history in whole[task]], every)
        else:
            self._labels, self._labelled = _labels(dataset)
        # A task's rows stay together, so its places are the same range as its rows.
        histories = [own[first::every] for each in whole.values() for own in each for first in range(every)]
        self._order, lengths = torch.from_numpy(np.concatenate(histories)), sampler.table.lengths
        self._episode_bounds = _bounds(lengths[self._order])
        self._history_bounds = _bounds(lengths[history].sum() for history in histories)

    def batch(self, tasks: Tensor, stream: Stream) -> dict[str, TensorDict | Tensor]:
        middle = self._sampler.some_rows(tasks, 1, stream)
        history = torch.searchsorted(self._history_bounds, middle, right=True)
        first, end = self._history_bounds[history - 1], self._history_bounds[history]
        # A window that would overhang is pushed back in. So a history's start, where an agent begins, is often drawn.
        places = (middle - self._steps // 2).minimum(end - self._steps).maximum(first) + torch.arange(self._steps)
        mask, places = places < end, places.minimum(end - 1)
        episode = torch.searchsorted(self._episode_bounds, places, right=True) - 1
        rows = self._sampler.rows_at(self._order[episode], places - self._episode_bounds[episode])
        sequences = self._sampler.in_episodes(rows).set("mask", mask)
        if self._labels is not None and self._labelled[tasks].all():
            sequences["optimal_action"] = self._labels[rows]
        return {"sequences": sequences}


def _bounds(lengths: Iterable[int]) -> Tensor:
    return torch.from_numpy(np.cumsum([0, *lengths]))


def _histories(dataset: Dataset, task: int) -> list[np.ndarray]:
    """Each as the indices of its episodes in the table."""
    episodes = dataset.sampler.episodes_of(task)
    if not isinstance(dataset.logs, GoalIdx):
        return [episodes]
    learners = np.array([2 * file.number + file.sampled for file in dataset.files[task]])
    order, (_, counts) = learners.argsort(kind="stable"), np.unique(learners, return_counts=True)
    if np.median(counts) < 2:
        return [episodes]
    return [episodes[order[start:end]] for start, end in pairwise([0, *counts.cumsum()])]


def longest_history(dataset: Dataset) -> int:
    """Among the training tasks, in steps."""
    lengths = dataset.sampler.table.lengths
    return max(int(lengths[own].sum()) for task in dataset.split["train"] for own in _histories(dataset, task))


def _check_progress(dataset: Dataset, histories: list[np.ndarray], every: int) -> None:
    if (longest := max(map(len, histories))) <= every:
        raise InputError(
            f"{dataset.root}: its longest learning history has {longest} episode(s), and episode_stride is {every}. "
            "Algorithm Distillation needs two of each. Lower episode_stride, or log more of each learner."
        )
    returns = dataset.sampler.returns()
    later = np.concatenate([np.arange(len(own)) - (len(own) - 1) / 2 for own in histories])
    better = np.concatenate([returns[own] - returns[own].mean() for own in histories])
    # Were each history shuffled, this sum would have a mean of 0 and that variance.
    variance = sum(len(own) ** 2 * (len(own) + 1) / 12 * returns[own].var() for own in histories)
    if not later @ better > _LEAST_PROGRESS * variance**0.5 + 1e-9 * np.abs(later) @ np.abs(better):
        raise InputError(
            f"{dataset.root}: its episodes are in no order of learning, since later ones earn no more than earlier "
            "ones. Algorithm Distillation would copy that. Give each task's episodes in the order in which a learner "
            "played them, as `collect` writes them, or use prompt-dt, which needs no order."
        )


def _labels(dataset: Dataset) -> tuple[Tensor, Tensor]:
    """(all rows, A) optimal actions, and for each task whether it has them. A test task's are never opened."""
    sampler, table = dataset.sampler, dataset.sampler.table
    labels, labelled = torch.zeros(len(table.rows), dataset.spec.action_size), torch.zeros_like(sampler.counts).bool()
    for task in dataset.split["train"] + dataset.split["val"]:
        own, place = None, dataset.logs.places[task]
        if isinstance(dataset.logs, GoalIdx):
            lengths = table.lengths[sampler.episodes_of(task)].tolist()
            own = read_labels(place, dataset.files[task], lengths, table.shape.action_size)
        if own is None:
            raise InputError(
                f"{place}: has no optimal actions, which DPT learns to predict. They belong in a goal_idx folder's "
                f"{LABELS}. `collect` writes them where a family has an oracle, and `write_dataset` takes them as "
                "`optimal_action`. Without any, use ad or prompt-dt."
            )
        first, count = table.spans[task]
        actions = sampler.own_actions(torch.from_numpy(own))
        if not (dataset.options.hold(own).all() if dataset.options else actions.abs().max() <= 1.001):
            raise InputError(f"{place / LABELS}: holds an action that is not among the logs' own. Correct it.")
        labels[first : first + count], labelled[task] = actions, True
    return labels, labelled
