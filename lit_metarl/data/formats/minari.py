"""Minari datasets, one per task: `<name>-v<version>/data/`, as in a Minari root or one of its namespaces."""

import json
import re
from pathlib import Path

from lit_metarl.data.columns import as_columns, as_episode
from lit_metarl.data.episodes import Episode
from lit_metarl.data.folders import EpisodeFile
from lit_metarl.data.formats.base import Logs, check_size, numbered, optional, reading
from lit_metarl.data.formats.hdf5 import open_hdf5
from lit_metarl.runtime.errors import InputError

_METADATA = "data/metadata.json"
_MAX_METADATA_BYTES = 16 * 2**20
_VERSION = re.compile(r"-v\d+$", re.ASCII)
_LAST_NUMBER = re.compile(r"(\d+)\D*$", re.ASCII)


class Minari(Logs):
    """A task's index is the last number in its name, the version apart. If no name has one, they go by the alphabet."""

    title, pattern = "Minari", "Minari dataset"

    def _find(self) -> dict[int, Path]:
        paths = sorted(path for path in self.root.iterdir() if _VERSION.search(path.name) and (path / "data").is_dir())
        paths = [path for path in paths if {"metadata.json", "main_data.hdf5"} & _names(path / "data")]
        names = [_VERSION.sub("", path.name) for path in paths]
        numbers = [_LAST_NUMBER.search(name) for name in names]
        if not any(numbers):
            tasks = {name: task for task, name in enumerate(dict.fromkeys(names))}
            return numbered([(tasks[name], path) for name, path in zip(names, paths, strict=True)])
        if None in numbers:
            raise InputError(
                f"{paths[numbers.index(None)]}: has no task number in its name, but others have. "
                "Name each like task-3-v0, or move it."
            )
        return numbered([(int(number[1]), path) for number, path in zip(numbers, paths, strict=True) if number])

    def files(self, task: int) -> list[EpisodeFile]:
        return [EpisodeFile(0, 0, True, self.places[task].name)]

    def _parts(self, file: EpisodeFile) -> list[str]:
        paths = sorted((self.root / file.name / "data").rglob("*"))
        return [str(path.relative_to(self.root)) for path in paths if not path.is_dir()]

    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        path = self.places[task]
        minari = optional("minari", "minari", path)
        _check(path)
        episodes = []
        with reading(path, "a Minari dataset"):
            for logged in minari.MinariDataset(path / "data").iterate_episodes():
                arrays = {
                    "observation": logged.observations[:-1],
                    "action": logged.actions,
                    "reward": logged.rewards,
                    "next_observation": logged.observations[1:],
                    "terminated": logged.terminations,
                }
                columns = as_columns(f"{path}, episode {logged.id}", arrays)
                if columns["terminated"][:-1].any():
                    raise InputError(f"{path}: episode {logged.id} goes on after it has terminated. Cut it there.")
                episodes.append(as_episode(columns, slice(None)))
        if not episodes:
            raise InputError(f"{path}: holds no episode. Restore it, or leave the task out of every split.")
        return episodes


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def _check(path: Path) -> None:
    """What must hold before Minari opens it."""
    with reading(path / _METADATA, "Minari's metadata"):
        if (path / _METADATA).stat().st_size > _MAX_METADATA_BYTES:
            raise InputError(f"{path / _METADATA}: past the limit of {_MAX_METADATA_BYTES // 2**20} MiB. Trim it.")
        metadata = json.loads((path / _METADATA).read_bytes())
        for name in ("observation_space", "action_space"):
            # To find a space that is not stated, Minari would import and run the environment that the file names.
            if name not in metadata:
                raise InputError(f"{path}: not read, because it does not state its {name}. Save it anew with Minari.")
            space = json.loads(metadata[name])
            if space["type"] != "Box" or len(space["shape"]) != 1:
                raise InputError(f"{path}: its {name} is no flat Box. Convert it with lit_metarl.data.write_dataset.")
        # Minari lists the episodes' numbers before it looks for any.
        check_size(path, 8 * metadata["total_episodes"])
        storage = metadata["data_format"]
    if storage == "hdf5":
        with open_hdf5(path / "data/main_data.hdf5", "minari"):
            return
    optional("pyarrow", "minari", path)
