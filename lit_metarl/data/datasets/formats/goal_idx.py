"""FOCAL's and CSRO's format, which is also ours: a folder per task, and a file per episode."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.spaces import Outline
from lit_metarl.data.datasets.files.episodes import Episode, read_episode
from lit_metarl.data.datasets.files.folders import (
    TASK_FOLDER,
    TERMINALS,
    EpisodeFile,
    Selection,
    episode_file,
    episode_files,
    find_file,
)
from lit_metarl.data.datasets.formats.base import Logs, Source, numbered, reading
from lit_metarl.data.datasets.manifest import read_observation_space

_MAX_TERMINALS_BYTES = 16 * 2**20


class _Terminals(NamedTuple):
    name: str
    #: The step, number and kind of each episode that the file lists.
    episodes: set[tuple[object, ...]]


class GoalIdx(Logs):
    title, pattern, unit = "goal_idx", "goal_idx<i> folder", "files"

    def _find(self) -> dict[int, Path]:
        self._terminals: dict[int, _Terminals | None] = {}
        matches = ((TASK_FOLDER.fullmatch(path.name), path) for path in sorted(self.root.iterdir()))
        return numbered([(int(match[1]), path) for match, path in matches if match and path.is_dir()])

    def refuse_near_misses(self) -> None:
        super().refuse_near_misses()
        for path in self.strays():
            if episode_file(path.name) or any(path.glob("trj_eval*.npy")):
                raise InputError(f"{path}: holds episodes, but is no goal_idx<i> folder. Rename it, or move it out.")

    def folder(self, task: int) -> Path:
        return self.places[task]

    def files(self, task: int) -> list[EpisodeFile]:
        self._terminal_files(task)
        return episode_files(self.places[task])

    def observation_space(self) -> Outline | None:
        if (stated := read_observation_space(self.root)) is not None:
            return stated
        with suppress(InputError):  # A bad file is blamed when it is read, if it is selected.
            return self.read(task := min(self.places), self.files(task)[0])[0].space
        return None

    def source(self, task: int, selection: Selection) -> Source:
        files = selection.choose(self.places[task])
        listed = [] if (terminals := self._terminal_files(task)) is None else [terminals.name]
        return Source(self, task, files, [file.name for file in files] + listed)

    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        episode, terminals = read_episode(self.places[task] / file.name), self._terminal_files(task)
        return [episode if terminals is None else episode._replace(terminal=file[:3] in terminals.episodes)]

    def _terminal_files(self, task: int) -> _Terminals | None:
        if task not in self._terminals:
            path = find_file(self.places[task], TERMINALS)
            self._terminals[task] = None if path is None else _read_terminals(path)
        return self._terminals[task]

    def _missing(self, tasks: list[int]) -> str:
        return f"task folder {listing([f'goal_idx{task}' for task in tasks])}"


def _read_terminals(path: Path) -> _Terminals:
    with reading(path, "a JSON list of file names"):
        if path.stat().st_size > _MAX_TERMINALS_BYTES:
            raise InputError(f"{path}: past the limit of {_MAX_TERMINALS_BYTES // 2**20} MiB. Use fewer episodes.")
        names = json.loads(path.read_bytes())
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise ValueError("it holds something else")
    # A listed file may have been removed since, so only the form of a name is checked.
    if odd := [name for name in names if not episode_file(name)]:
        raise InputError(f"{path}: {odd[0][:80]!r} is no episode file's name. Write it like trj_evalsample0_step0.npy.")
    return _Terminals(path.name, {file[:3] for file in map(episode_file, names) if file})
