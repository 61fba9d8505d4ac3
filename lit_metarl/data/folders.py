"""Finding and selecting the files of a task: `goal_idx<task>/trj_eval[sample]<number>_step<step>.npy`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from lit_metarl.runtime.errors import InputError, listing, require_choice

TASK_FOLDER = re.compile(r"goal_idx(\d+)", re.ASCII)
EPISODE_FILE = re.compile(r"trj_eval(sample)?(\d+)_step(\d+)\.npy", re.ASCII)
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


def episode_files(folder: Path) -> list[EpisodeFile]:
    """A task's episode files in a fixed order. There is at least one."""
    files = [
        EpisodeFile(int(match[3]), int(match[2]), bool(match[1]), match[0])
        for match in map(EPISODE_FILE.fullmatch, os.listdir(folder))  # noqa: PTH208  A Path each is slow.
        if match
    ]
    if not files:
        raise InputError(
            f"{folder}: the task folder is empty, with no trj_evalsample<k>_step<n>.npy file. "
            "Restore its files, or leave the task out of every split."
        )
    return sorted(files)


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
