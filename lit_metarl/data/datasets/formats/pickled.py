"""The format of Prompt-DT, Meta-DT and T2DA: a pickle per task, with a dict of arrays, or a list of one per episode."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError, listing
from lit_metarl.data.datasets.files.columns import as_columns, follows, split_episodes
from lit_metarl.data.datasets.files.episodes import Episode
from lit_metarl.data.datasets.files.folders import EpisodeFile, find_file
from lit_metarl.data.datasets.files.inert_pickle import ForeignPickle
from lit_metarl.data.datasets.files.plain_pickle import Numbers, load_plain
from lit_metarl.data.datasets.formats.base import Logs, check_size, numbered, reading

#: Meta-DT's and T2DA's names, and Prompt-DT's. What lies around the number names the set of tasks.
_TASK_FILES = [
    re.compile(pattern + r"\.pkl", re.ASCII | re.IGNORECASE)
    for pattern in (r"(dataset[-_ ]?task)[-_ ]?(\d+)()", r"([^.].*)-(\d+)-([a-z][-a-z_]*)")
]
#: Each key's names. Most files have the first.
_NAMES = {
    "observation": ("observations", "states"),
    "action": ("actions",),
    "reward": ("rewards",),
    "next_observation": ("next_observations", "next_states"),
    "terminated": ("terminals", "dones"),
    "truncated": ("timeouts", "truncations"),
    "continues": ("masks",),
}
_REQUIRED = ("observation", "action", "reward", "terminated")


class Pickled(Logs):
    """Prompt files are left alone, since they are no part of what the authors train on."""

    title, pattern = "Prompt-DT, Meta-DT or T2DA", "dataset_task_<i>.pkl or <env>-<i>-<quality>.pkl"

    def _find(self) -> dict[int, Path]:
        names = sorted(path.name for path in self.root.iterdir() if not self.leaves_alone(path))
        matches = [match for name in names for pattern in _TASK_FILES if (match := pattern.fullmatch(name))]
        sets = {re.sub("[-_ ]", "", match[1] + match[3]).lower(): match[0] for match in matches}
        if len(sets) > 1:
            raise InputError(
                f"{self.root}: {listing(sets.values(), 3)} belong to different sets of tasks or qualities. "
                "Give each set a folder of its own."
            )
        return numbered([(int(match[2]), self.root / match[0]) for match in matches])

    def leaves_alone(self, path: Path) -> bool:
        return "prompt" in path.name.lower()

    def stated_tasks(self) -> list[list[float]] | None:
        # Meta-DT keeps the goals one level above the folder of each quality.
        above = [self.root.absolute().parent] * (self.root.absolute().name in ("medium", "expert", "mixed"))
        found = (find_file(folder, f"task_goals.{end}") for folder in (self.root, *above) for end in ("pkl", "npy"))
        if (path := next(filter(None, found), None)) is None:
            return None
        with _opening(path) as payload:
            if path.suffix.lower() == ".npy":
                goals = list(np.lib.format.open_memmap(path, mode="r"))
            else:
                content, numbers = load_plain(payload), Numbers(payload)
                goals = [_goal(each, numbers) for each in content] if type(content) is list else list(numbers(content))
            tasks = np.array([np.ravel(goal) for goal in goals], dtype=np.float64)
            if not (tasks.size and np.isfinite(tasks).all()):
                raise ValueError("it holds no finite goals")
        return tasks.tolist()

    def files(self, task: int) -> list[EpisodeFile]:
        return [EpisodeFile(0, 0, True, self.places[task].name)]

    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        with _opening(path := self.places[task]) as payload:
            content, numbers = load_plain(payload), Numbers(payload)
            if type(content) is dict:
                return _episodes(path, content, numbers, whole_episode=False)
            if not (type(content) is list and content and all(type(each) is dict for each in content)):
                raise ForeignPickle("it holds neither a dict of arrays nor a list of those")
            return [
                episode
                for number, each in enumerate(content)
                for episode in _episodes(f"{path}, episode {number}", each, numbers, whole_episode=True)
            ]


@contextmanager
def _opening(path: Path) -> Iterator[bytes]:
    with reading(path, "a pickle of arrays"):
        check_size(path, path.stat().st_size)
        try:
            yield path.read_bytes()
        except ForeignPickle as error:
            raise InputError(f"{path}: not read, because {error}. Replace it, or remove it.") from None


def _goal(task: Any, numbers: Numbers) -> np.ndarray:
    """The MuJoCo tasks are dicts, such as {"velocity": 1.5}."""
    return np.concatenate([numbers(part).ravel() for part in (task.values() if type(task) is dict else [task])])


def _episodes(owner: object, stored: dict[Any, Any], numbers: Numbers, *, whole_episode: bool) -> list[Episode]:
    present = {str(name).lower(): name for name in stored}
    names = {key: present[name] for key, known in _NAMES.items() for name in reversed(known) if name in present}
    if missing := [_NAMES[key][0] for key in _REQUIRED if key not in names]:
        raise InputError(f"{owner}: lacks {listing(missing)}, and has {listing(stored)}. Replace or remove it.")
    columns = as_columns(owner, {key: numbers(stored[name]) for key, name in names.items()}, names)
    done, timed_out = columns["terminated"], columns.get("truncated", np.zeros_like(columns["terminated"]))
    # Meta-DT's `terminals` are also true at a time limit. Only there are its `masks` true as well.
    columns["terminated"] = done & ~timed_out & ~columns.pop("continues", timed_out)
    ends = np.append((done | timed_out)[:-1], True)
    if "next_observation" in columns:
        ends[:-1] |= not whole_episode and ~follows(columns)
        return split_episodes(columns | {"truncated": ends})
    if not (whole_episode or "truncated" in columns):
        raise InputError(f"{owner}: has neither next_observations nor timeouts, so its episodes' ends are unknown.")
    # What follows an episode's last row is unknown. After a terminal it does not matter, and else the row is left out.
    observation, kept = columns["observation"], ~ends | columns["terminated"]
    columns["next_observation"] = np.where(ends[:, None], observation, np.roll(observation, -1, axis=0))
    columns["truncated"] = ends | np.roll(~kept, -1)
    if not kept.any():
        raise InputError(f"{owner}: lacks next_observations, and no row has another after it. Replace or remove it.")
    return split_episodes({key: values[kept] for key, values in columns.items()})
