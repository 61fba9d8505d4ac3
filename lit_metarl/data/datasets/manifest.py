"""The optional files beside a dataset's task folders: `manifest.json`, `observations.json` and `normalizer.npz`."""

import json
import zipfile
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.core.spaces import Outline, check_outline, is_vector
from lit_metarl.data.datasets.files.folders import find_file

MANIFEST = "manifest.json"
OBSERVATIONS = "observations.json"
NORMALIZER = "normalizer.npz"
FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 16 * 2**20
MAX_NORMALIZER_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What `collect` knows about a dataset and its files do not say."""

    format_version: int = FORMAT_VERSION
    #: A family's name, never a class path: a dataset must not decide what gets imported.
    family: str
    family_settings: dict[str, Any] = field(default_factory=dict)
    task_list: str | None = None
    seed: int | None = None
    episode_limit: int | None = None
    #: For discrete actions, the values of each choice's options. The files then hold one-hot vectors.
    action_choices: list[list[float]] | None = None
    #: Per behaviour checkpoint: its step, the policy and its mean return.
    behaviour: list[dict[str, Any]] = field(default_factory=list)
    #: The parameters of task 0, task 1, ...
    tasks: list[list[float]]

    def __post_init__(self) -> None:
        tasks = np.array(self.tasks, dtype=np.float64)
        if tasks.ndim != 2 or not tasks.size or not np.isfinite(tasks).all():
            raise ValueError("tasks must be equally long lists of finite numbers")
        object.__setattr__(self, "tasks", tasks.tolist())
        if not (isinstance(self.family, str) and isinstance(self.family_settings, dict)):
            raise ValueError("family must be a name, and family_settings an object")
        if not (isinstance(self.behaviour, list) and all(isinstance(entry, dict) for entry in self.behaviour)):
            raise ValueError("behaviour must be a list of objects")
        if self.episode_limit is not None and not (
            isinstance(self.episode_limit, int | float) and self.episode_limit >= 1
        ):
            raise ValueError("episode_limit must be a number of steps")

    def to_json(self) -> str:
        content = {key: value for key, value in asdict(self).items() if key != "action_choices" or value}
        return json.dumps(content, indent=1) + "\n"


def read_manifest(root: Path) -> Manifest | None:
    if (path := find_file(root, MANIFEST)) is None:
        return None
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"past the limit of {MAX_MANIFEST_BYTES // 2**20} MiB")
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or not {"format_version", "family", "tasks"} <= content.keys():
            raise ValueError("it needs format_version, family and tasks")
        if not isinstance(content["format_version"], int | float):
            raise ValueError("format_version must be a number")
        if content["format_version"] <= FORMAT_VERSION:
            return Manifest(**{key.name: content[key.name] for key in fields(Manifest) if key.name in content})
    except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{path}: not a valid manifest ({error}). "
            "Correct it, or remove it and set family, task_list and task_count."
        ) from None
    raise InputError(
        f"{path}: format {content['format_version']} is newer than this release reads ({FORMAT_VERSION}). "
        "Upgrade lit_metarl."
    )


def write_observation_space(root: Path, space: Outline) -> None:
    if not is_vector(space):
        (root / OBSERVATIONS).write_text(json.dumps(space, indent=1) + "\n")


def read_observation_space(root: Path) -> Outline | None:
    if (path := find_file(root, OBSERVATIONS)) is None:
        return None
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"past the limit of {MAX_MANIFEST_BYTES // 2**20} MiB")
        check_outline(space := json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: not a valid observation space ({error}). Restore it, or write the dataset anew."
        ) from None
    return space


def read_observation_scale(root: Path, observation_size: int) -> np.ndarray | None:
    """(S,): what the logged observations were divided by, if the dataset has a normaliser."""
    if (path := find_file(root, NORMALIZER)) is None:
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo("abs_max.npy").file_size > MAX_NORMALIZER_BYTES:
                raise ValueError(f"past the limit of {MAX_NORMALIZER_BYTES // 2**20} MiB")
            with archive.open("abs_max.npy") as file:
                largest = np.lib.format.read_array(file, allow_pickle=False).astype(np.float64).ravel()
        if largest.size not in (1, observation_size) or not (np.isfinite(largest) & (largest >= 0)).all():
            raise ValueError(f"abs_max must be {observation_size} finite numbers, none negative")
    except Exception as error:  # Damage surfaces as almost any error type.
        raise InputError(
            f"{path}: not a valid normaliser ({error}). Restore it, or remove it if the files are unscaled."
        ) from None
    return (np.broadcast_to(largest, observation_size) + 1e-8).astype(np.float32)
