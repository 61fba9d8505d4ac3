"""Finding and selecting the files of a task: `goal_idx<task>/trj_eval[sample]<number>_step<step>.npy`."""

import difflib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from lit_metarl.core.errors import InputError, listing, require_choice


def _as_typed(pattern: str) -> re.Pattern[str]:
    """In any letter case, and with any separator or none where the pattern has a space."""
    return re.compile(pattern.replace(" ", "[-_ ]?"), re.ASCII | re.IGNORECASE)


TASK_FOLDER = _as_typed(r"goal idx (\d+)")
EPISODE_FILE = _as_typed(r"trj eval (sample)? (\d+) step (\d+)\.npy")
_LIKE_AN_EPISODE = _as_typed(r"tra?j.*\.np[yz].*|trj eval.*|[^.].*\d.*\.npy")
_STEP_RANGE = re.compile(r"\s*(\d*)\s*\.\.\s*(\d*)\s*", re.ASCII)
MAX_TASKS = 100_000
#: In a task's folder, it may list the episode files that end in a terminal state.
TERMINALS = "terminals.json"

#: One behaviour checkpoint, several, "first..last" with both ends included, "last" or "all".
Steps = int | Sequence[int] | str
Actions = Literal["sampled", "mean", "both"]


class EpisodeFile(NamedTuple):
    step: int
    number: int
    sampled: bool
    name: str


def find_file(folder: Path, name: str) -> Path | None:
    """The file of that lower-case name, in whatever case it was saved."""
    if folder.is_file():  # A table.
        return None
    suffix = Path(name).suffix
    others = sorted(each for each in os.listdir(folder) if each.lower().endswith(suffix))  # noqa: PTH208  It is faster.
    names = [each for each in others if each.lower() == name]
    if not names and (near := difflib.get_close_matches(name, [each.lower() for each in others], 1, 0.9)):
        raise InputError(f"{folder / near[0]}: is named almost like {name}. Rename it, or move it out.")
    if len(names) > 1:
        raise InputError(f"{folder}: holds both {names[0]} and {names[1]}. Keep one.")
    return folder / names[0] if names else None


def is_backup(name: str, originals: Iterable[str]) -> bool:
    """Such as `goal_idx2 copy` or `x.npy.bak`, beside what they were copied from."""
    stems = (re.sub(r"\.[a-z]\w*$", "", original.lower()) for original in originals)
    return any(re.match(rf"{re.escape(stem)}\D", name.lower()) for stem in stems)


def episode_file(name: str) -> EpisodeFile | None:
    match = EPISODE_FILE.fullmatch(name)
    return EpisodeFile(int(match[3]), int(match[2]), bool(match[1]), name) if match else None


def episode_files(folder: Path) -> list[EpisodeFile]:
    """A task's episode files in a fixed order. There is at least one."""
    files: dict[tuple[object, ...], EpisodeFile] = {}
    for name in (names := sorted(os.listdir(folder))):  # noqa: PTH208
        if (file := episode_file(name)) is None:
            if _LIKE_AN_EPISODE.fullmatch(name) and not is_backup(name, filter(episode_file, names)):
                raise InputError(
                    f"{folder / name}: looks like an episode, but is not named like trj_evalsample0_step0.npy. "
                    "Rename it, or move it out."
                )
            if not name.startswith(".") and any((folder / name).glob("trj_eval*.npy")):
                raise InputError(f"{folder / name}: holds episodes, which belong in {folder.name}. Move them, or it.")
        elif (other := files.setdefault(file[:3], file)) is not file:
            raise InputError(f"{folder}: {other.name} and {name} are the same episode's name. Rename or remove one.")
    if not files:
        raise InputError(
            f"{folder}: the task folder is empty, with no trj_evalsample<k>_step<n>.npy file. "
            "Restore its files, or leave the task out of every split."
        )
    return sorted(files.values())


@dataclass(frozen=True)
class Selection:
    """Which of a task's files to use. `prefix` goes before the settings' names in messages."""

    steps: Steps = "all"
    files_per_task: int | Literal["all"] = "all"
    actions: Actions = "sampled"
    prefix: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        require_choice("actions", self.actions, ("sampled", "mean", "both"))
        steps = self.steps
        if not steps and steps != 0:
            raise InputError(f"{self.prefix}steps is empty. Name at least one behaviour checkpoint.")
        if isinstance(steps, str) and steps not in ("all", "last") and not _STEP_RANGE.fullmatch(steps):
            raise InputError(
                f"{self.prefix}steps cannot be {steps!r}. Write 4800, [2200, 4800], 2200..4800, last or all."
            )

    def choose(self, folder: Path) -> list[EpisodeFile]:
        files = episode_files(folder)
        if self.actions != "both":
            files = [file for file in files if file.sampled == (self.actions == "sampled")]
        if not files:
            other = "mean" if self.actions == "sampled" else "sampled"
            raise InputError(f"{folder}: holds only {other}-action files. Set actions to {other}.")

        existing = sorted({file.step for file in files})
        steps = self._wanted_steps(existing)
        if not steps or steps - set(existing):
            missing = listing(sorted(steps - set(existing))) or self.steps
            raise InputError(
                f"{folder}: no file matches {self.prefix}steps {missing}. "
                f"Choose from the steps that exist: {listing(existing, 40)}."
            )
        files = [file for file in files if file.step in steps]

        chosen = [file for file in files if self.files_per_task == "all" or file.number < self.files_per_task]
        if not chosen:
            raise InputError(
                f"{folder}: {self.prefix}files_per_task keeps the files numbered below {self.files_per_task}, "
                f"but the first is number {min(file.number for file in files)}. Raise it."
            )
        return chosen

    def _wanted_steps(self, existing: list[int]) -> set[int]:
        if isinstance(self.steps, int):
            return {self.steps}
        if not isinstance(self.steps, str):
            return set(self.steps)
        if bounds := _STEP_RANGE.fullmatch(self.steps):
            first, last = int(bounds[1] or 0), int(bounds[2] or existing[-1])
            return {step for step in existing if first <= step <= last}
        return set(existing if self.steps == "all" else existing[-1:])
