"""Writing a user's own arrays as a dataset."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from lit_metarl.core.errors import InputError, listing, suggest
from lit_metarl.core.spaces import (
    Images,
    Outline,
    check_observation_size,
    flat_size,
    images_in,
    is_vector,
    observation_outline,
)
from lit_metarl.data.datasets.files.columns import NUMBERS, as_columns, flat_observations, split_episodes
from lit_metarl.data.datasets.files.episodes import Episode
from lit_metarl.data.datasets.files.folders import MAX_TASKS
from lit_metarl.data.datasets.files.labels import add_labels
from lit_metarl.data.datasets.files.shapes import CommonShape
from lit_metarl.data.datasets.manifest import MANIFEST, Manifest, write_observation_space
from lit_metarl.data.datasets.writer import add_terminals, new_dataset, write_episode

_REQUIRED = (*NUMBERS, "terminated")
_KEYS = (*_REQUIRED, "truncated", "optimal_action")
MAX_EPISODES = 100_000


def write_dataset(
    out: str | Path,
    tasks: Iterable[Mapping[str, Any]],
    *,
    task_parameters: Sequence[float | Sequence[float]] | None = None,
    family: str | None = None,
    observation_space: gymnasium.Space | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a goal_idx dataset that keeps real terminals, and return its folder. It appears whole or not at all.

    Args:
        out: The dataset's folder.
        tasks: For task 0, 1, ..., arrays with one row per step and the episodes end to end: `observation`, `action`,
            `reward`, `next_observation`, `terminated` and, if known, `truncated`. Without that, an episode also ends
            wherever the following observation is not its next one. A generator keeps one task in memory at a time.
            Observations may be images, or a dict of arrays, whose keys are then taken in alphabetical order.
            For DPT, `optimal_action` has the best action at each observation, in the form of `action`.
        task_parameters: Each task's parameters, for the manifest.
        family: The name of the family that made the logs, for the manifest. Its settings are taken to be the defaults.
        observation_space: The environment's. It is needed where a part is a choice, or for a Tuple of arrays.
        overwrite: Replace a dataset that is already there.
    """
    if family is not None and task_parameters is None:
        raise InputError("A manifest with a family needs its tasks. Give task_parameters, or leave family out.")
    out, common, count = Path(out).expanduser(), CommonShape(), 0
    manifest = None if task_parameters is None else _manifest(family, task_parameters)
    space = None if observation_space is None else observation_outline("observation_space", observation_space)
    with new_dataset(out, overwrite) as root:
        for count, arrays in enumerate(tasks, start=1):
            given = _checked(task := count - 1, arrays)
            with _only_arrays(task):
                space = space or _space_of(given["observation"])
            labels = _labels(task, given.pop("optimal_action"), given["action"]) if "optimal_action" in given else None
            episodes = _episodes(task, given, space)
            common.add(Path(f"task {task}"), episodes[0])
            _write_task(root, task, episodes, images_in(space), labels)
        if space is None or not count:
            raise InputError("tasks is empty. Give the arrays of at least one task.")
        write_observation_space(root, space)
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


def _as_arrays(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_arrays(value[key]) for key in sorted(value.keys())}
    return tuple(map(_as_arrays, value)) if isinstance(value, tuple) else np.asarray(value)


def _space_of(observations: Any) -> Outline:
    if isinstance(observations, dict):
        return {"keys": list(observations), "parts": [_space_of(part) for part in observations.values()]}
    return {"shape": list(np.shape(observations)[1:]), "type": np.asarray(observations).dtype.name}


def _checked(task: int, arrays: Mapping[str, Any]) -> dict[str, Any]:
    if not hasattr(arrays, "keys") or task >= MAX_TASKS:
        raise InputError(f"tasks must be a list of up to {MAX_TASKS:,} mappings, each of one task's arrays.")
    keys = list(arrays.keys())
    if unknown := [str(key) for key in keys if key not in _KEYS]:
        raise InputError(f"task {task}: has an array {unknown[0]!r}. {suggest(unknown[0], _KEYS)}")
    if missing := [key for key in _REQUIRED if key not in keys]:
        raise InputError(f"task {task}: lacks {listing(missing)}. Give that too.")
    with _only_arrays(task):
        return {
            key: _as_arrays(arrays[key]) if "observation" in key else np.asarray(arrays[key])
            for key in _KEYS
            if key in keys
        }


@contextmanager
def _only_arrays(task: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"task {task}: holds something that is no array ({error}). Give NumPy arrays.") from None


def _episodes(task: int, given: dict[str, Any], space: Outline) -> list[Episode]:
    if not is_vector(space):
        check_observation_size(f"task {task}", flat_size(space), images_in(space))
        given |= {key: flat_observations(f"task {task}", space, given[key]) for key in NUMBERS if "observation" in key}
    episodes = split_episodes(as_columns(f"task {task}", given))
    if len(episodes) > MAX_EPISODES:
        raise InputError(
            f"task {task}: its rows fall into {len(episodes):,} episodes, past the limit of {MAX_EPISODES:,}. "
            "Put them in order, or give `truncated`."
        )
    return episodes


def _labels(task: int, labels: np.ndarray, actions: np.ndarray) -> np.ndarray:
    if labels.shape != actions.shape or labels.dtype.kind not in "fiub" or not np.isfinite(labels).all():
        raise InputError(
            f"task {task}: optimal_action must be finite numbers of the shape of action, {actions.shape}. Correct it."
        )
    return labels


def _write_task(root: Path, task: int, episodes: list[Episode], images: Images, labels: np.ndarray | None) -> None:
    paths = []
    for number, episode in enumerate(episodes):
        assert episode.shape is not None
        paths.append(write_episode(root, task, number, 0, episode.rows, episode.shape, images))
    folder = paths[0].parent
    add_terminals(folder, [path.name for path, episode in zip(paths, episodes, strict=True) if episode.terminal])
    if labels is not None:
        parts = np.split(labels, np.cumsum([len(episode.rows) for episode in episodes])[:-1])
        add_labels(folder, {path.name: part for path, part in zip(paths, parts, strict=True)})
