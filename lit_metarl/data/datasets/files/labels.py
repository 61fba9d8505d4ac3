"""A goal_idx task's optimal actions: `optimal_actions.npz`, with an array (steps, A) under each episode file's name."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.files.episodes import MAX_FILE_BYTES
from lit_metarl.data.datasets.files.folders import EpisodeFile, episode_file, find_file

LABELS = "optimal_actions.npz"


def add_labels(folder: Path, labels: Mapping[str, np.ndarray]) -> None:
    """By the names of their episodes' files. They are in the same form as the logged actions."""
    with zipfile.ZipFile(folder / LABELS, "a") as archive:
        for name, actions in labels.items():
            with archive.open(zipfile.ZipInfo(name), "w") as file:  # It has no date, so equal logs are equal files.
                np.lib.format.write_array(file, actions.astype(np.float32))


def read_labels(folder: Path, files: Sequence[EpisodeFile], lengths: Sequence[int], size: int) -> np.ndarray | None:
    """(steps, size) for those files end to end, or None if the folder has no labels."""
    if (path := find_file(folder, LABELS)) is None:
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            members = {file[:3]: each for each in archive.infolist() if (file := episode_file(each.filename))}
            parts = []
            for file, length in zip(files, lengths, strict=True):
                if file[:3] not in members:
                    raise ValueError(f"it has none for {file.name}")
                if members[file[:3]].file_size > MAX_FILE_BYTES:
                    raise ValueError(f"those for {file.name} are past the limit of {MAX_FILE_BYTES // 2**20} MiB")
                with archive.open(members[file[:3]]) as content:
                    parts.append(own := np.lib.format.read_array(content, allow_pickle=False).astype(np.float32))
                if len(own) != length or own.size != length * size or not np.isfinite(own).all():
                    raise ValueError(f"those for {file.name} must be {length} rows of {size} finite number(s)")
    except Exception as error:  # Damage surfaces as almost any error type.
        raise InputError(f"{path}: not valid as optimal actions ({error}). Restore it, or write it anew.") from None
    return np.concatenate([part.reshape(-1, size) for part in parts])
