"""Where things lie in a run's folder, and which folder a run gets."""

from itertools import count
from pathlib import Path

RUNS = Path("runs")
CONFIG = "config.yaml"
METRICS = "metrics.csv"
CHECKPOINTS = "checkpoints"
LAST = Path(CHECKPOINTS, "last.ckpt")
BEST = Path(CHECKPOINTS, "best.ckpt")


def resume_point(folder: str | Path) -> Path | None:
    """The checkpoint from which the run in `folder` continues, or None if it has yet to start.

    `trainer.fit(..., ckpt_path=resume_point(folder))` starts the run, continues it, or finds it finished.
    """
    last = Path(folder).expanduser() / LAST
    return last if last.exists() else None


def run_of(checkpoint: str | Path | None) -> Path | None:
    """The run folder that holds a checkpoint, unless the file has been taken out of it."""
    if checkpoint is None:
        return None
    parent = Path(checkpoint).absolute().parent
    return parent.resolve().parent if parent.resolve().name == CHECKPOINTS else None


def new_run_folder() -> Path:
    """Create the next numbered folder under `runs/`."""
    taken = [int(path.name) for path in RUNS.glob("*") if path.name.isdecimal()]
    for number in count(max(taken, default=-1) + 1):
        folder = RUNS / str(number)
        try:
            folder.mkdir(parents=True)
        except FileExistsError:  # Another run started at the same moment.
            continue
        break
    return folder.resolve()
