"""Writing a dataset so that it appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lit_metarl.data.episodes import Shape, episode_bytes
from lit_metarl.data.folders import TASK_FOLDER
from lit_metarl.data.manifest import MANIFEST, NORMALIZER
from lit_metarl.runtime.errors import InputError, listing

_SCRATCH = ".collect-"


def check_destination(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out}: is a file. Choose a folder for out.")
    names = sorted(path.name for path in _entries(out))
    others = [name for name in names if not TASK_FOLDER.fullmatch(name) and name not in (MANIFEST, NORMALIZER)]
    if names != others and not overwrite:
        raise InputError(f"{out}: already holds a dataset. Choose another folder for out, or set overwrite.")
    if others:
        raise InputError(f"{out}: holds other files ({listing(others)}). Move them, or choose another folder for out.")


@contextmanager
def new_dataset(out: Path, overwrite: bool) -> Iterator[Path]:
    """Give a hidden folder to fill, whose content then becomes that of `out`."""
    check_destination(out, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point or someone's working directory, so it is never itself replaced.
    with TemporaryDirectory(prefix=_SCRATCH, dir=out if out.exists() else out.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        if not out.exists():
            new.rename(out)
            return
        check_destination(out, overwrite)  # Someone may have written there meanwhile.
        old.mkdir()
        # A manifest is there for as long as any of its folders, so a kill in between is seen as missing ones.
        for path in sorted(_entries(out), key=lambda path: path.name == MANIFEST):
            path.rename(old / path.name)
        for path in sorted(_entries(new), key=lambda path: path.name != MANIFEST):
            path.rename(out / path.name)


def _entries(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith((".DS_Store", "._", _SCRATCH))]


def write_episode(root: Path, task: int, number: int, step: int, rows: np.ndarray, shape: Shape) -> Path:
    path = root / f"goal_idx{task}" / f"trj_evalsample{number}_step{step}.npy"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(episode_bytes(rows, shape))
    return path
