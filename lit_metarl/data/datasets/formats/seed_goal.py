"""The format of BOReL, CORRO and UNICORN: `seed_<s>_goal_<g1>_<g2>.../`, each with a whole replay as plain arrays."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.files.columns import Columns, as_columns, follows, split_episodes
from lit_metarl.data.datasets.files.episodes import Episode
from lit_metarl.data.datasets.files.folders import EpisodeFile
from lit_metarl.data.datasets.formats.base import Logs, check_size, numbered, reading

_FOLDER = re.compile(r"seed_(\d+)_goal_(.+)", re.ASCII | re.IGNORECASE)
_GOAL = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d\d?)?(_-?\d+(\.\d*)?(e[-+]?\d\d?)?)*", re.ASCII)
_FILES = {
    "observation": "obs.npy",
    "action": "actions.npy",
    "reward": "rewards.npy",
    "next_observation": "next_obs.npy",
    "terminated": "terminals.npy",
}


class SeedGoal(Logs):
    """Folders of one goal are one task, or a split could part them. Tasks are numbered by seed, and then by goal."""

    title, pattern = "seed_goal", "seed_<s>_goal_<g> folder"

    def _find(self) -> dict[int, Path]:
        runs = []
        for path in self.root.iterdir():
            if (match := _FOLDER.fullmatch(path.name)) and path.is_dir():
                if not _GOAL.fullmatch(match[2]):
                    raise InputError(f"{path}: its name does not end in the numbers of a goal. Rename it, or move it.")
                runs.append((int(match[1]), tuple(map(float, match[2].split("_"))), path))
        by_goal = defaultdict(list)
        for _, goal, path in sorted(runs):
            if len(goal) != len(runs[0][1]):
                raise InputError(f"{path} and {runs[0][2]} name goals of different sizes. Keep one environment's.")
            by_goal[goal].append(path)
        self._goals, self._runs = list(by_goal), list(by_goal.values())
        return numbered([(task, paths[0]) for task, paths in enumerate(self._runs)])

    def taken(self) -> set[Path]:
        return {path for paths in self._runs for path in paths}

    def stated_tasks(self) -> list[list[float]]:
        return [list(goal) for goal in self._goals]

    def files(self, task: int) -> list[EpisodeFile]:
        return [EpisodeFile(0, number, True, path.name) for number, path in enumerate(self._runs[task])]

    def _parts(self, file: EpisodeFile) -> list[str]:
        return [f"{file.name}/{name}" for name in _FILES.values()]

    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        folder = self.root / file.name
        columns = as_columns(folder, {key: _load(folder / name) for key, name in _FILES.items()}, _FILES)
        if _has_trial_flag(columns):
            return split_episodes(_out_of_trials(columns))
        if _only_mark_the_goal(columns):
            columns["terminated"][:] = False
        return split_episodes(columns)


def _only_mark_the_goal(columns: Columns) -> bool:
    """Whether episodes go on after their `terminals`.

    They also seem to where an environment resets itself. But there the chain never breaks, or the last step is a leap.
    """
    done, linked = columns["terminated"], follows(columns)
    steps = abs(columns["next_observation"] - columns["observation"])
    passed = steps[:-1][done[:-1] & linked]
    return bool(passed.any() and not linked.all() and (passed <= 2 * steps[~done].max(axis=0, initial=0)).all())


def _has_trial_flag(columns: Columns) -> bool:
    """BOReL's collector appends a flag to each observation, which is 1 after an episode's last step."""
    before, after = columns["observation"][:, -1], columns["next_observation"][:, -1]
    ends = np.flatnonzero(after) + 1
    if columns["observation"].shape[1] < 2 or not (
        before.any() and len(ends) and np.isin([before, after], (0, 1)).all()
    ):
        return False
    evenly_spaced = ends[0] > 1 and np.array_equal(ends, np.arange(ends[0], len(after) + 1, ends[0]))
    return bool(evenly_spaced and np.isin(np.flatnonzero(before), ends).all())


def _out_of_trials(columns: Columns) -> Columns:
    """Plain episodes, without the flag. Its `terminals` only mark being at the goal, so none is kept.

    Within a trial, an episode's first row still holds the previous one's last observation. Where all trials start at
    one place, that is put in. Otherwise the true start is lost, and the row is left out.
    """
    observation, stale = columns["observation"][:, :-1].copy(), columns["observation"][:, -1] == 1
    ends = columns["next_observation"][:, -1] == 1
    starts = observation[np.roll(ends, 1) & ~stale]
    if len(starts) > 1 and (starts == starts[0]).all():
        observation[stale], stale = starts[0], np.zeros_like(stale)
    plain = {"observation": observation, "next_observation": columns["next_observation"][:, :-1]}
    flags = {"terminated": np.zeros_like(ends), "truncated": ends}
    return {key: values[~stale] for key, values in (columns | plain | flags).items()}


def _load(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Restore it, or remove its folder.")
    check_size(path, path.stat().st_size)
    with reading(path, "a NumPy file of plain numbers"):
        # Mapping it never unpickles, and allocates nothing for a shape that the file does not fill.
        return np.lib.format.open_memmap(path, mode="r")
