"""MACAW's format: `buffers_<env>_train_<i>_sub_task_0.hdf5` per task, with each episode stored last step first."""

import re
from pathlib import Path

from lit_metarl.core.errors import InputError, listing
from lit_metarl.data.datasets.files.columns import as_columns, follows, split_episodes
from lit_metarl.data.datasets.files.episodes import Episode
from lit_metarl.data.datasets.files.folders import EpisodeFile
from lit_metarl.data.datasets.formats.base import Logs, numbered
from lit_metarl.data.datasets.formats.hdf5 import open_hdf5

_BUFFER = re.compile(r"buffers_(.+)_(\d+)_sub_task_0\.hdf5", re.ASCII | re.IGNORECASE)
_ARRAYS = {
    "observation": "obs",
    "action": "actions",
    "reward": "rewards",
    "next_observation": "next_obs",
    "terminated": "terminals",
}


class Macaw(Logs):
    """Its task files are pickles that mean something else in each environment, so they are never opened."""

    title, pattern = "MACAW", "buffers_<env>_train_<i>_sub_task_0.hdf5"

    def _find(self) -> dict[int, Path]:
        matches = [match for path in sorted(self.root.iterdir()) if (match := _BUFFER.fullmatch(path.name))]
        if other := next((match for match in matches if match[1].lower() != matches[0][1].lower()), None):
            raise InputError(
                f"{self.root}: {matches[0][0]} and {other[0]} belong to different sets of tasks. "
                "Give each set a folder of its own."
            )
        return numbered([(int(match[2]), self.root / match[0]) for match in matches])

    def files(self, task: int) -> list[EpisodeFile]:
        return [EpisodeFile(0, 0, True, self.places[task].name)]

    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        with open_hdf5(path := self.places[task], "macaw") as stored:
            if missing := [name for name in _ARRAYS.values() if name not in stored]:
                raise InputError(f"{path}: lacks {listing(missing)}, which a MACAW buffer has. Replace or remove it.")
            columns = as_columns(path, {key: stored[name][()] for key, name in _ARRAYS.items()}, _ARRAYS)
        # Now every episode runs forward, and the last one comes first.
        turned = {key: values[::-1] for key, values in columns.items()}
        if follows(columns).sum() > max(follows(turned).sum(), len(turned["reward"]) / 2):
            raise InputError(
                f"{path}: its steps run forward, but MACAW stores each episode in reverse. "
                "Convert it with lit_metarl.data.write_dataset."
            )
        return split_episodes(turned)[::-1]
