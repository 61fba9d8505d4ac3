"""Where things lie in a run's folder, and which folder a run gets."""

from codecs import BOM_UTF8
from itertools import count
from pathlib import Path

from lit_metarl.core.errors import InputError

RUNS = Path("runs")
CONFIG = "config.yaml"
METRICS = "metrics.csv"
CHECKPOINTS = "checkpoints"
LAST = Path(CHECKPOINTS, "last.ckpt")
BEST = Path(CHECKPOINTS, "best.ckpt")
#: What scoring all checkpoints writes, by command.
CURVES = {"validate": "validate_curve.csv", "test": "test_curve.csv"}
#: How the files that a run wrote begin.
HEADERS = {CONFIG: "# A lit_metarl run, made with ", METRICS: "step,env_steps,seconds"}
#: Begins each comment in a run's config that says what changed on the way.
CHANGED = "# Changed: "


class ResumePoint(str):
    """The path of a checkpoint that was found and not chosen, so its settings must not be changed."""

    __slots__ = ()


def resume_point(folder: str | Path) -> ResumePoint | None:
    """The checkpoint from which the run in `folder` continues, or None if it has yet to start.

    `trainer.fit(..., ckpt_path=resume_point(folder))` starts the run, continues it, or finds it finished.
    It refuses to continue a run that has other model or data settings.
    """
    last = Path(folder).expanduser() / LAST
    return ResumePoint(last) if last.exists() else None


def stored_checkpoints(folder: Path) -> list[Path]:
    """All that a run has written, with `last.ckpt` at the end."""
    found = [*sorted((folder / CHECKPOINTS).glob("step-*.ckpt")), folder / BEST, folder / LAST]
    if not (found := [path for path in found if path.is_file()]):
        raise InputError(f"{folder}: holds no checkpoint. Give a run's folder, or a file from its checkpoints folder.")
    return found


def foreign_files(folder: Path) -> list[Path]:
    """Files that a run would overwrite, unless one of them shows that a run wrote them."""
    present = [folder / name for name in HEADERS if (folder / name).is_file()]
    ours = any(path.read_bytes().removeprefix(BOM_UTF8).startswith(HEADERS[path.name].encode()) for path in present)
    return [] if ours else present


def run_of(checkpoint: str | Path | None) -> Path | None:
    """The run folder that holds a checkpoint, unless the file has been taken out of it."""
    if checkpoint is None:
        return None
    parent = Path(checkpoint).absolute().parent
    folder = (parent.parent if parent.name == CHECKPOINTS else parent / "..").resolve()
    is_run = (folder / CHECKPOINTS).resolve() == parent.resolve() and not foreign_files(folder)
    return folder if is_run else None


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
