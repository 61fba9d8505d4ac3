"""From a table's rows to transitions, by task and episode. Shapes: R rows."""

import re
from itertools import pairwise

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.files.episodes import Episode, Shape
from lit_metarl.data.datasets.files.folders import MAX_TASKS
from lit_metarl.data.datasets.tables.rows import Rows
from lit_metarl.data.datasets.tables.schema import Schema, spelling

_BLANK = "is blank. Fill it in, or remove its episode."


def _natural(name: str) -> list[tuple[int, str]]:
    """So that B2 comes before B10."""
    parts = re.split(r"([0-9]+)", spelling(name))
    return [(len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part) for index, part in enumerate(parts)]


class Episodes:
    """Rows keep the order that they have in their file. An episode lies in one file, but may be interleaved there.

    Args:
        limit: Without a `terminated` column, episodes of fewer rows than this ended in a terminal state.
    """

    def __init__(self, rows: Rows, schema: Schema, limit: int | None) -> None:
        self._rows, self._schema = rows, schema
        #: Whether each next observation is the following row's.
        self.chained = "next_observation" not in rows.roles
        for role in ("task", "episode", "time", "observation"):
            for key in rows.keys_of(role):
                rows.refuse(np.flatnonzero(rows.blank(key)), key, _BLANK)
        self.names, tasks = self._tasks()
        #: (R,): the rows by task and episode. All further arrays are in that order.
        self._order, same = self._grouped(tasks)
        self._firsts = np.searchsorted(tasks[self._order], np.arange(len(self.names) + 1))
        self._terminated, ended = self._flag("terminated"), self._flag("terminated") | self._flag("truncated")
        # A last row may hold only the observation that its episode ended with.
        closing = rows.blank(("action", 0))[self._order] & np.roll(same, 1) & self.chained
        self._linked = same & (~ended | np.roll(closing, -1)) & ~closing
        closing &= ~same | np.roll(ended, 1)
        for key in (*rows.keys_of("action"), ("reward", 0), *rows.keys_of("next_observation")):
            rows.refuse(self._order[rows.blank(key)[self._order] & ~closing], key, _BLANK)
        self._check_time()
        self._find_ends(closing, limit)

    def _flag(self, role: str) -> np.ndarray:
        return self._rows.values.get((role, 0), np.zeros(len(self._order), bool))[self._order]

    def _tasks(self) -> tuple[list[str], np.ndarray]:
        rows, codes = self._rows, self._rows.labels["task", 0].codes
        if len(codes) > MAX_TASKS:
            raise InputError(f"{rows.paths[0]}: is past the limit of {MAX_TASKS:,} tasks. Check columns.task.")
        names, tasks = sorted(codes, key=lambda name: (_natural(name), spelling(name))), rows.values["task", 0]
        for first, second in pairwise(names):
            if spelling(first) == spelling(second):  # As two tasks, one could be trained on and the other held out.
                problem = f"{second!r} differs from {first!r} only in letter case or the like. Spell them alike."
                rows.refuse(np.flatnonzero(tasks == codes[second]), ("task", 0), problem)
        return names, np.argsort([codes[name] for name in names]).astype(np.int32)[tasks]

    def _grouped(self, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order, and whether each row's episode has the same name as the following row's."""
        rows, order = self._rows, np.argsort(tasks, kind="stable").astype(np.int32)
        keys = [tasks[order], rows.file_of(order).astype(np.int32), rows.values.get(("episode", 0), tasks)[order]]
        starts = np.flatnonzero(np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0)))
        # Runs of rows that share all three keys. An episode is known by the first of its runs.
        _, firsts, which = np.unique(np.column_stack([key[starts] for key in keys]), True, True, axis=0)
        episodes = np.repeat(firsts[which.ravel()].astype(np.int32), np.diff(starts, append=len(order)))
        if len(firsts) < len(starts):
            if self.chained and "time" not in rows.roles:
                problem = (
                    "goes back to an earlier episode, so its rows may be out of order. Sort them, or set columns.time."
                )
                rows.refuse(order[np.delete(starts, firsts)], ("episode", 0), problem)
            within = np.argsort(episodes, kind="stable")
            order, episodes = order[within], episodes[within]
        return order, np.append(episodes[1:] == episodes[:-1], False)

    def _check_time(self) -> None:
        """A date such as 1/2/2024 has two readings. The rows must be in order under one of them."""
        rows = self._rows
        if (times := rows.values.pop(("time", 0), None)) is not None:
            late = min(
                (np.flatnonzero(self._linked[:-1] & (np.diff(own[self._order]) <= 0)) for own in times.T), key=len
            )
            problem = "is out of time order, as it is no later than its episode's row before it. Sort the rows by time."
            rows.refuse(self._order[late + 1], ("time", 0), problem)

    def _find_ends(self, closing: np.ndarray, limit: int | None) -> None:
        rewards = self._rows.values["reward", 0][self._order]
        last = np.flatnonzero(~closing & (~self._linked | np.roll(closing, -1)))
        lengths = np.diff(np.cumsum(~closing, dtype=np.int32)[last], prepend=0)
        at_the_end = False
        if "terminated" not in self._rows.roles:
            # Where only last steps pay, they are what an episode is for, and must not be dropped.
            usual = np.delete(rewards, np.append(last, np.flatnonzero(closing)))
            at_the_end = (
                self.chained and len(usual) > 1 and (usual == usual[:1]).all() and np.ptp(rewards[~closing]) > 0
            )
            self._terminated[last] = (at_the_end | (lengths < (limit or 0))) & ~self._flag("truncated")[last]
        self._kept = ~closing & (self._linked | self._terminated | (not self.chained))
        self._starts, self._stops = last + 1 - lengths, last + self._kept[last]
        self._first_episodes = np.searchsorted(self._starts, self._firsts)
        #: The most steps of any episode, and each task's mean return. Both count rows that have no next observation.
        self.horizon, totals = (
            int(lengths.max()),
            np.add.reduceat(np.where(closing, 0, rewards), self._firsts[:-1], dtype=float),
        )
        self.returns = totals / np.diff(self._first_episodes)
        self.ends_unseen = self.chained and bool((self._terminated & ~self._linked & ~closing).any())
        #: Whether episodes count as terminated because only their last rows pay.
        self.paid_at_the_end = bool(at_the_end)
        self.dropped = int((~self._kept[last]).sum())
        for task in np.flatnonzero(np.add.reduceat(self._kept, self._firsts[:-1], dtype=np.int32) == 0)[:1]:
            problem = f"no episode of {self.names[task]!r} has a second row. Check columns.episode, "
            problem += "or give next_observation or terminated."
            self._rows.refuse(self._order[self._firsts[task]][None], ("episode", 0), problem)

    def of_task(self, task: int) -> list[Episode]:
        first, stop = self._firsts[task : task + 2]
        rows, own = self._rows, self._order[first:stop]

        def columns(role: str) -> np.ndarray:
            return np.column_stack([rows.values[key][own] for key in rows.keys_of(role)]).astype(np.float32)

        observation, action = self._schema.vectors(columns("observation")), columns("action")
        if self.chained:  # After a terminal step, its own observation stands in.
            following = observation[np.arange(stop - first) + self._linked[first:stop]]
        else:
            following = self._schema.vectors(columns("next_observation"))
        table, shape = (
            np.hstack([observation, action, columns("reward"), following]),
            Shape(observation.shape[1], action.shape[1]),
        )
        episodes = slice(*self._first_episodes[task : task + 2])
        spans = zip((self._starts[episodes] - first).tolist(), (self._stops[episodes] - first).tolist(), strict=True)
        terminated = self._terminated[first:stop]
        return [Episode(table[start:end], shape, bool(terminated[end - 1])) for start, end in spans if end > start]
