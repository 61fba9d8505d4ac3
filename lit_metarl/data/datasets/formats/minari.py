"""Minari datasets, one per task: `<name>-v<version>/data/`, as in a Minari root or one of its namespaces."""

import json
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.spaces import Outline, check_observation_size, flat_size, images_in, is_vector, observation_outline
from lit_metarl.data.datasets.files.columns import as_columns, as_episode, flat_observations
from lit_metarl.data.datasets.files.episodes import Episode
from lit_metarl.data.datasets.files.folders import EpisodeFile
from lit_metarl.data.datasets.formats.base import Logs, check_size, numbered, optional, reading
from lit_metarl.data.datasets.formats.hdf5 import open_hdf5

_METADATA = "data/metadata.json"
_MAX_METADATA_BYTES = 16 * 2**20
_VERSION = re.compile(r"-v\d+$", re.ASCII)
_NUMBER = re.compile(r"\d+(?:\.\d+)?", re.ASCII)


class Minari(Logs):
    """A task's index is the one number in which the names differ. If they have none, they go by the alphabet."""

    title, pattern = "Minari", "Minari dataset"

    def _find(self) -> dict[int, Path]:
        paths = sorted(path for path in self.root.iterdir() if _VERSION.search(path.name) and (path / "data").is_dir())
        paths = [path for path in paths if {"metadata.json", "main_data.hdf5"} & _names(path / "data")]
        names = [_VERSION.sub("", path.name) for path in paths]
        numbers = [_NUMBER.findall(name) for name in names]
        varied = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
        alike = len({_NUMBER.sub("0", name) for name in names}) == 1
        if alike and len(varied) == 1 and all(map(str.isdigit, varied[0])):
            return numbered(list(zip(map(int, varied[0]), paths, strict=True)))
        if varied or len(set(map(len, numbers))) > 1:
            raise InputError(
                f"{self.root}: the names {listing((path.name for path in paths), 4)} give no task number. "
                "Name them like task-0-v0, task-1-v0, ..."
            )
        tasks = {name: task for task, name in enumerate(dict.fromkeys(names))}
        return numbered([(tasks[name], path) for name, path in zip(names, paths, strict=True)])

    def files(self, task: int) -> list[EpisodeFile]:
        return [EpisodeFile(0, 0, True, self.places[task].name)]

    def _parts(self, file: EpisodeFile) -> list[str]:
        paths = sorted((self.root / file.name / "data").rglob("*"))
        return [str(path.relative_to(self.root)) for path in paths if not path.is_dir()]

    def observation_space(self) -> Outline | None:
        with suppress(InputError):  # A bad dataset is blamed when it is read, if it is selected.
            space = _open(self.places[min(self.places)])[1]
            return None if is_vector(space) else space
        return None

    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        path, episodes = self.places[task], []
        dataset, space = _open(path)
        with reading(path, "a Minari dataset"):
            for logged in dataset.iterate_episodes():
                seen = logged.observations
                seen = seen if is_vector(space) else flat_observations(f"{path}, episode {logged.id}", space, seen)
                arrays = {
                    "observation": seen[:-1],
                    "action": logged.actions,
                    "reward": logged.rewards,
                    "next_observation": seen[1:],
                    "terminated": logged.terminations,
                }
                columns = as_columns(f"{path}, episode {logged.id}", arrays)
                if columns["terminated"][:-1].any():
                    raise InputError(f"{path}: episode {logged.id} goes on after it has terminated. Cut it there.")
                episodes.append(as_episode(columns, slice(None)))
        if not episodes:
            raise InputError(f"{path}: holds no episode. Restore it, or leave the task out of every split.")
        return episodes


def _open(path: Path) -> tuple[Any, Outline]:
    """The dataset, and its observation space."""
    minari = optional("minari", "minari", path)
    _check(path, minari.supported_dataset_versions)
    with reading(path, "a Minari dataset"):
        dataset = minari.MinariDataset(path / "data")
        space = observation_outline(path, dataset.observation_space)
    check_observation_size(path, flat_size(space), images_in(space))
    return dataset, space


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def _check(path: Path, versions: Container[str]) -> None:
    """What must hold before Minari opens it."""
    if not (path / _METADATA).exists():
        raise InputError(f"{path}: lacks {_METADATA}. Restore it, or save the dataset anew with a current Minari.")
    with reading(path / _METADATA, "Minari's metadata"):
        if (path / _METADATA).stat().st_size > _MAX_METADATA_BYTES:
            raise InputError(f"{path / _METADATA}: past the limit of {_MAX_METADATA_BYTES // 2**20} MiB. Trim it.")
        metadata = json.loads((path / _METADATA).read_bytes())
        if (version := metadata["minari_version"]) not in versions:
            raise InputError(
                f"{path}: the installed Minari cannot read a dataset of {version!s:.20}. Install that one."
            )
        for name in ("observation_space", "action_space"):
            # To find a space that is not stated, Minari would import and run the environment that the file names.
            if name not in metadata:
                raise InputError(f"{path}: not read, because it does not state its {name}. Save it anew with Minari.")
        actions = json.loads(metadata["action_space"])
        choices = actions["type"] in ("Discrete", "MultiDiscrete", "MultiBinary")
        if not choices and (actions["type"] != "Box" or len(actions["shape"]) != 1):
            raise InputError(f"{path}: its action_space is no flat Box. Convert it with lit_metarl.data.write_dataset.")
        # Minari lists the episodes' numbers before it looks for any.
        check_size(path, 8 * metadata["total_episodes"])
        storage = metadata["data_format"]
    if storage == "hdf5":
        with open_hdf5(path / "data/main_data.hdf5", "minari"):
            return
    optional("pyarrow", "minari", path)
