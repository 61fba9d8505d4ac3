"""Writing a user's own arrays as a dataset."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError, listing, suggest
from lit_metarl.data.datasets.files.columns import NUMBERS, as_columns, split_episodes
from lit_metarl.data.datasets.files.episodes import MAX_FILE_BYTES, Episode
from lit_metarl.data.datasets.files.folders import MAX_TASKS
from lit_metarl.data.datasets.files.shapes import CommonShape
from lit_metarl.data.datasets.manifest import MANIFEST, Manifest
from lit_metarl.data.datasets.writer import add_terminals, new_dataset, write_episode

_REQUIRED = (*NUMBERS, "terminated")
_KEYS = (*_REQUIRED, "truncated")
MAX_EPISODES = 100_000


def write_dataset(
    out: str | Path,
    tasks: Iterable[Mapping[str, Any]],
    *,
    task_parameters: Sequence[float | Sequence[float]] | None = None,
    family: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a goal_idx dataset that keeps real terminals, and return its folder. It appears whole or not at all.

    Args:
        out: The dataset's folder.
        tasks: For task 0, 1, ..., arrays with one row per step and the episodes end to end: `observation`, `action`,
            `reward`, `next_observation`, `terminated` and, if known, `truncated`. Without that, an episode also ends
            wherever the following observation is not its next one. A generator keeps one task in memory at a time.
        task_parameters: Each task's parameters, for the manifest.
        family: The name of the family that made the logs, for the manifest. Its settings are taken to be the defaults.
        overwrite: Replace a dataset that is already there.
    """
    if family is not None and task_parameters is None:
        raise InputError("A manifest with a family needs its tasks. Give task_parameters, or leave family out.")
    out, common, count = Path(out).expanduser(), CommonShape(), 0
    manifest = None if task_parameters is None else _manifest(family, task_parameters)
    with new_dataset(out, overwrite) as root:
        for count, arrays in enumerate(tasks, start=1):
            episodes = _episodes(task := count - 1, arrays)
            common.add(Path(f"task {task}"), episodes[0])
            _write_task(root, task, episodes)
        if not count:
            raise InputError("tasks is empty. Give the arrays of at least one task.")
        if manifest is not None:
            if len(manifest.tasks) != count:
                raise InputError(f"task_parameters has {len(manifest.tasks)} tasks for {count}. Give one for each.")
            (root / MANIFEST).write_text(manifest.to_json())
    return out


def _manifest(family: str | None, parameters: Sequence[float | Sequence[float]]) -> Manifest:
    try:
        return Manifest(family=family or "unnamed", tasks=[np.ravel(task).tolist() for task in parameters])
    except (TypeError, ValueError) as error:
        raise InputError(f"task_parameters and family make no valid manifest ({error}). Correct them.") from None


def _episodes(task: int, arrays: Mapping[str, Any]) -> list[Episode]:
    if not hasattr(arrays, "keys") or task >= MAX_TASKS:
        raise InputError(f"tasks must be a list of up to {MAX_TASKS:,} mappings, each of one task's arrays.")
    keys = list(arrays.keys())
    if unknown := [str(key) for key in keys if key not in _KEYS]:
        raise InputError(f"task {task}: has an array {unknown[0]!r}. {suggest(unknown[0], _KEYS)}")
    if missing := [key for key in _REQUIRED if key not in keys]:
        raise InputError(f"task {task}: lacks {listing(missing)}. Give that too.")
    try:
        given = {key: np.asarray(arrays[key]) for key in _KEYS if key in keys}
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"task {task}: holds something that is no array ({error}). Give NumPy arrays.") from None
    episodes = split_episodes(as_columns(f"task {task}", given))
    if len(episodes) > MAX_EPISODES:
        raise InputError(
            f"task {task}: its rows fall into {len(episodes):,} episodes, past the limit of {MAX_EPISODES:,}. "
            "Put them in order, or give `truncated`."
        )
    return episodes


def _write_task(root: Path, task: int, episodes: list[Episode]) -> None:
    terminal = []
    for number, episode in enumerate(episodes):
        assert episode.shape is not None
        path = write_episode(root, task, number, 0, episode.rows, episode.shape)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"task {task}: episode {number} is past the limit of {MAX_FILE_BYTES // 2**20} MiB. "
                "Cut it with `truncated`."
            )
        terminal += [path.name] * bool(episode.terminal)
    add_terminals(path.parent, terminal)
