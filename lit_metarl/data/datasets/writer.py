"""Writing a dataset so that it appears whole or not at all."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.spaces import Images
from lit_metarl.core.storage.swapping import SCRATCH, finish_replacing, replacing_entries
from lit_metarl.data.datasets.files.episodes import MAX_FILE_BYTES, Shape, episode_bytes
from lit_metarl.data.datasets.files.folders import TASK_FOLDER, TERMINALS
from lit_metarl.data.datasets.manifest import MANIFEST, NORMALIZER, OBSERVATIONS


def check_destination(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out}: is a file. Choose a folder for out.")
    finish_replacing(out)
    names = sorted(path.name for path in _entries(out))
    others = [
        name for name in names if not TASK_FOLDER.fullmatch(name) and name not in (MANIFEST, NORMALIZER, OBSERVATIONS)
    ]
    if names != others and not overwrite:
        raise InputError(f"{out}: already holds a dataset. Choose another folder for out, or set overwrite.")
    if others:
        raise InputError(f"{out}: holds other files ({listing(others)}). Move them, or choose another folder for out.")


def new_dataset(out: Path, overwrite: bool) -> AbstractContextManager[Path]:
    """Give a hidden folder to fill, whose content then becomes that of `out`."""

    def leaving() -> list[str]:
        check_destination(out, overwrite)  # Someone may have written there meanwhile.
        return [path.name for path in _entries(out)]

    check_destination(out, overwrite)
    return replacing_entries(out, leaving)


def _entries(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith((".DS_Store", "._", SCRATCH))]


def write_episode(
    root: Path, task: int, number: int, step: int, rows: np.ndarray, shape: Shape, images: Images
) -> Path:
    path = root / f"goal_idx{task}" / f"trj_evalsample{number}_step{step}.npy"
    path.parent.mkdir(exist_ok=True)
    if len(content := episode_bytes(rows, shape, images)) > MAX_FILE_BYTES:
        raise InputError(
            f"task {task}: episode {number} is past the limit of {MAX_FILE_BYTES // 2**20} MiB. "
            "Cut it with `truncated`, or a shorter horizon."
        )
    path.write_bytes(content)
    return path


def add_terminals(folder: Path, names: Sequence[str]) -> None:
    """State that these episode files of a task end in a terminal state, and that no unlisted one does."""
    listed = json.loads(path.read_bytes()) if (path := folder / TERMINALS).exists() else []
    path.write_text(json.dumps([*listed, *names], indent=1) + "\n")
