"""What every format of logs looks like from outside."""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.lazy import from_extra
from lit_metarl.core.spaces import Outline
from lit_metarl.data.datasets.files.episodes import Episode
from lit_metarl.data.datasets.files.folders import MAX_TASKS, EpisodeFile, Selection, is_backup
from lit_metarl.data.datasets.tables.schema import Schema

#: For a file that holds many episodes, once it is unpacked.
MAX_BUFFER_BYTES = 2**31


class Logs(ABC):
    """A dataset's folder. It is false if that holds nothing in this format."""

    #: For messages: the format, and what its tasks are called.
    title: ClassVar[str]
    pattern: ClassVar[str]
    #: What `inspect` counts.
    unit: ClassVar[str] = "episodes"
    #: All that its episodes depend on, beyond the files that a `Source` watches.
    state = ""
    #: Only a table has these: its tasks' names, and how its columns were read.
    names: list[str] | None = None
    #: Whether an episode that was cut off had one more step than it has transitions.
    lacks_last_steps = False
    schema: Schema | None = None
    #: Where the files hold more steps than transitions: the most steps of an episode, and each task's mean return.
    horizon = 0
    returns: Sequence[float] | None = None
    #: Whether they lack the observation after a terminal step.
    ends_unseen = False

    def __init__(self, root: Path) -> None:
        self.root = root
        #: Each task's folder or file, in the order of their indices.
        self.places: dict[int, Path] = dict(sorted(self._find().items()))

    def __bool__(self) -> bool:
        return bool(self.places)

    @abstractmethod
    def _find(self) -> dict[int, Path]: ...

    @abstractmethod
    def files(self, task: int) -> list[EpisodeFile]:
        """What a task is read from, named from its `folder`. There is at least one."""

    @abstractmethod
    def read(self, task: int, file: EpisodeFile) -> list[Episode]:
        """Nothing in the file is run."""

    def folder(self, task: int) -> Path:
        return self.root

    def leaves_alone(self, path: Path) -> bool:
        """Whether something in the root is known to be no task, whatever it looks like."""
        return False

    def taken(self) -> set[Path]:
        """All in the root that belongs to a task."""
        return set(self.places.values())

    def strays(self) -> list[Path]:
        """All else in the root, but for what is hidden, known, or a backup of a task."""
        names = [path.name for path in self.taken()]
        others = (path for path in sorted(set(self.root.iterdir()) - self.taken()) if not path.name.startswith("."))
        return [path for path in others if not (self.leaves_alone(path) or is_backup(path.name, names))]

    def refuse_near_misses(self) -> None:
        """What is named almost like a task most likely is one, and must not be passed over in silence."""
        model = next(iter(self.places.values()))
        for path in self.strays():
            own, usual = (re.sub(r"-?\d[\d.]*", "0", each.name.lower()) for each in (path, model))
            similar = own.startswith(usual.rpartition(".")[0] or usual) or difflib.get_close_matches(
                own, [usual], 1, 0.8
            )
            comes_next = model.is_file() and path.name.endswith(f"_{max(self.places) + 1}{model.suffix}")
            if similar or comes_next:
                raise InputError(
                    f"{path}: looks like a task, but cannot be read as {model.name} is. Rename it, unpack it, mend its "
                    "link, or move it out."
                )

    def notes(self) -> list[str]:
        """What `inspect` says about how it is read."""
        tasks = listing(f"{task} is {path.name}" for task, path in self.places.items())
        return [f"Tasks: {tasks}"] if self.unit == "episodes" else []

    def stated_tasks(self) -> list[list[float]] | None:
        """The parameters of task 0, 1, ..., if the format holds them."""
        return None

    def observation_space(self) -> Outline | None:
        """What the flat observations were made from, if that was more than a vector."""
        return None

    def source(self, task: int, selection: Selection) -> "Source":
        """These formats know no behaviour checkpoints, so only the number of episodes can be chosen."""
        if selection.steps not in ("all", "last") or selection.actions == "mean":
            raise InputError(
                f"{self.root}: {self.title} data has no behaviour checkpoints or mean actions to choose from. "
                f"Set {selection.prefix}steps to all, and actions to sampled."
            )
        if (most := selection.files_per_task) != "all" and most < 1:
            raise InputError(f"{selection.prefix}files_per_task is {most}, which keeps no episode. Raise it.")
        files = self.files(task)
        watched = [name for file in files for name in self._parts(file)]
        return Source(self, task, files, watched, None if most == "all" else most)

    def _parts(self, file: EpisodeFile) -> list[str]:
        """The files whose change must rebuild the cache."""
        return [file.name]

    def require(self, tasks: Sequence[int]) -> None:
        if missing := [task for task in tasks if task not in self.places]:
            raise InputError(
                f"{self.root}: missing {self._missing(missing)}. Restore what is missing, correct task_count, "
                "or list the tasks to use in train_tasks, val_tasks and test_tasks."
            )

    def _missing(self, tasks: list[int]) -> str:
        return f"the {self.title} data of task {listing(tasks)}"


class Source(NamedTuple):
    """What is selected of one task."""

    logs: Logs
    task: int
    files: list[EpisodeFile]
    #: The names, from the task's folder, of all that is read.
    watched: list[str]
    most_episodes: int | None = None

    def episodes(self) -> Iterator[tuple[Path, Episode]]:
        folder, count = self.logs.folder(self.task), 0
        for file in self.files:
            for episode in self.logs.read(self.task, file):
                yield folder / file.name, episode
                if (count := count + 1) == self.most_episodes:
                    return


def numbered(places: Sequence[tuple[int, Path]]) -> dict[int, Path]:
    """From pairs of a task's index and its place."""
    found: dict[int, Path] = {}
    for task, path in places:
        if task in found:
            raise InputError(f"{found[task]} and {path} are both task {task}. Rename or remove one.")
        if task >= MAX_TASKS:
            raise InputError(f"{path}: past the limit of {MAX_TASKS:,} tasks. Number them from 0.")
        found[task] = path
    return found


def optional(module: str, extra: str, path: Path) -> Any:
    return from_extra(module, extra, f"{path}: reading it")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever goes wrong, since damage surfaces as almost any error type."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"{path}: truncated, damaged or not {kind} ({cause}). Replace it, or remove it.") from None


def check_size(path: Path, size: int) -> None:
    if size > MAX_BUFFER_BYTES:
        raise InputError(
            f"{path}: {size / 2**30:,.1f} GiB is past the limit of {MAX_BUFFER_BYTES // 2**30} GiB. "
            "Convert it with lit_metarl.data.write_dataset."
        )
