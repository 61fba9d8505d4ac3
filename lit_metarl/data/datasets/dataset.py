"""A folder of logs as a run reads it: tied to its tasks, split, checked and cached."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import gather_objects
from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.settings import describe
from lit_metarl.core.spaces import Images, Outline, as_bytes, flat_size, images_in
from lit_metarl.core.tasks import Portion, near_tasks, task_identities
from lit_metarl.data.datasets.cache import Table, open_table
from lit_metarl.data.datasets.checks.against_family import check_against_family, check_shifting
from lit_metarl.data.datasets.checks.ambiguities import Known, ambiguities, known_about
from lit_metarl.data.datasets.checks.survey import combined
from lit_metarl.data.datasets.files.folders import Selection
from lit_metarl.data.datasets.formats import open_any
from lit_metarl.data.datasets.manifest import read_manifest, read_observation_scale
from lit_metarl.data.datasets.options import ActionOptions, check_options, logged_options
from lit_metarl.data.datasets.sampler import Sampler
from lit_metarl.data.datasets.scaling import ActionBounds, standard_units
from lit_metarl.data.datasets.tables.headers import Columns
from lit_metarl.data.datasets.tables.names import indices_of, parameters_by_index
from lit_metarl.data.datasets.tables.schema import Schema
from lit_metarl.data.datasets.tasks import (
    check_action_units,
    check_observation_space,
    check_shape,
    folder_tasks,
    manifest_family,
)
from lit_metarl.data.held_out import copied_logs, note_own_split, without_twins
from lit_metarl.envs.checks import check_family
from lit_metarl.envs.splits import split_or_share

_ROWS_AT_ONCE, _SAMPLED_ROWS = 65_536, 1000
_FAR = 1e30


@dataclass(frozen=True)
class FolderTasks:
    """Which tasks the folders stand for, and how they are split. `OfflineDataModule` explains each setting."""

    task_list: str | None
    count: int | None
    parameters: Any
    train: Any
    val: Any
    test: Any
    shuffle: bool
    seed: int

    def by_index(self, root: Path, names: list[str] | None) -> "FolderTasks":
        """A table's tasks are given by their names, and those of any other format by their indices."""
        portions = {key: own for key in ("train", "val", "test") if isinstance(own := getattr(self, key), list | tuple)}
        if names is None:
            named = (isinstance(task, str) and not task.isdecimal() for own in portions.values() for task in own)
            if isinstance(self.parameters, Mapping) or any(named):
                raise InputError(f"{root}: only a table's tasks have names. Give these by their indices.")
            numbers: dict[str, Any] = {  # The parser leaves an index as text, since a name may look like one.
                key: [int(task) if isinstance(task, str) else task for task in own] for key, own in portions.items()
            }
            return replace(self, **numbers)
        indices: dict[str, Any] = {key: indices_of(root, names, own) for key, own in portions.items()}
        return replace(self, parameters=parameters_by_index(root, names, self.parameters), **indices)

    def split(self, count: int, test: Portion | str) -> dict[str, list[int]]:
        """Fractions give way where they would leave no task for training."""
        val = 0 if count < 3 and isinstance(self.val, float) else self.val
        test = "train" if count == 1 and isinstance(test, float) else test
        return split_or_share(count, train=self.train, val=val, test=test, shuffle=self.shuffle, seed=self.seed)


@dataclass(frozen=True)
class Reading:
    """Which files are read, and what their numbers mean. `OfflineDataModule` explains each setting."""

    selection: Selection
    test_selection: Selection
    episode_limit: int | None
    observation_size: int | None
    action_size: int | None
    action_bounds: Any
    action_choices: Any
    standardise: Sequence[str]
    allow_mismatch: bool
    columns: Columns | None
    #: How a trained agent's table was read, for logs that it is given later.
    schema: Schema | None = None
    #: Whether logs whose rewards never vary are refused.
    labelled: bool = False


class Dataset:
    """Building one settles its `family`, `tasks` and `split`, which is quick. `read` then gives it the rest.

    Args:
        family: The simulator that the user gave, if any.
        family_name: The name that they gave it by. The manifest's family stands in for its own name, or for None.
    """

    sampler: Sampler
    spec: Spec
    fingerprint: str
    #: For discrete actions.
    options: ActionOptions | None
    #: What the logs say that their observations were made from, if that was more than a vector.
    observation_space: Outline | None
    _images: Images
    #: (K,) indices.
    train_tasks: Tensor

    def __init__(
        self, root: Path, family: TaskFamily | None, family_name: str | None, choice: FolderTasks, reading: Reading
    ) -> None:
        self.root, self.family = root, family
        stated_actions = reading.action_bounds, reading.action_choices, reading.schema
        self.logs = logs = open_any(root, family, reading.columns, reading.episode_limit, stated_actions)
        if logs.schema is not None:
            reading = replace(
                reading, action_bounds=logs.schema.action_bounds, action_choices=logs.schema.action_choices
            )
        self._choice = choice = choice.by_index(root, logs.names)
        self._reading, self.action_bounds = reading, reading.action_bounds
        self._manifest = manifest = read_manifest(root)
        self._shiftable = list[TaskFamily]()
        self.tasks: Tensor | None = None
        if manifest and family_name in (None, manifest.family):
            self.family = manifest_family(root, manifest) or family
        if self.family is not None:
            self.tasks = folder_tasks(logs, self.family, choice.parameters, manifest, choice.task_list, choice.count)
        check_action_units(root, self.family, manifest, reading.action_bounds)
        task_list = choice.task_list or (manifest.task_list if manifest else None)
        stated = manifest.tasks if manifest else logs.stated_tasks()
        self._choose_split(stated, task_list, max(logs.places) + 1)
        if self.family is not None and self.tasks is not None:
            check_family(self.family, self.tasks[self.split["train"]])
            note_own_split(self.family, task_list, len(self.tasks), self.split)
        known = torch.tensor(stated, dtype=torch.float64) if self.tasks is None and stated else self.tasks
        self.identities, self._alike = ({}, []) if known is None else (task_identities(known), near_tasks(known))
        self.episode_limit = reading.episode_limit or (manifest.episode_limit if manifest else None)

    def read(self, cache_dir: Path, *, settled: bool) -> None:
        """Map the selected files into memory, through the cache.

        Args:
            settled: Whether a run has been trained on them, so that it is too late to doubt what they mean.
        """
        logs, reading, self._settled = self.logs, self._reading, settled
        used = sorted({task for tasks in self.split.values() for task in tasks})
        logs.require(used)
        selections = dict.fromkeys(used, reading.selection) | dict.fromkeys(self.split["test"], reading.test_selection)
        sources = {task: logs.source(task, selection) for task, selection in selections.items()}
        self.files = {task: source.files for task, source in sources.items()}
        self._steps = sorted({file.step for task in self.split["train"] for file in sources[task].files})
        self.observation_space = space = logs.observation_space()
        size, self._images = (flat_size(space), images_in(space)) if space else (reading.observation_size, ())
        if self.family is not None:
            size, self._images = self.family.observation_size, tuple(self.family.images)
        open_table(
            cache_dir,
            f"{self.root.resolve()} {selections}",
            sources,
            size,
            as_bytes(self._images),
            partial(self._adopt, {task: logs.places[task] for task in used}),
        )
        if len(set(gather_objects(self.fingerprint))) > 1:
            raise InputError(f"{self.root}: holds other transitions on some nodes than on others. Copy it again.")

    def _choose_split(self, stored: list[Any] | None, task_list: str | None, folder_count: int) -> None:
        known = stored if self._choice.parameters is None else self._choice.parameters
        count, test = self._choice.count or folder_count if known is None else len(known), self._choice.test
        if self.family is None and (test == "standard" or self._choice.parameters is not None):
            raise InputError("task_parameters and a standard split belong to a family. Set family, or leave them out.")
        if self.family is not None and test == "standard":
            test = self.family.standard_split(task_list, count)["test"]
        if self._choice.parameters is not None and count < folder_count:
            raise InputError(f"task_parameters has {count} tasks for {folder_count} folders. Give one for each.")
        self.split = self._choice.split(count, test)
        if self.split["test"] == self.split["train"] and self._reading.selection != replace(
            self._reading.test_selection, prefix=""
        ):
            raise InputError(
                "The test tasks are the training tasks, so they have no files of their own. Leave test_* out."
            )

    def _hold_out(self, table: Table) -> None:
        # Without their parameters, tasks are told apart by their logs.
        self.identities = self.identities or table.digests
        alike = self._alike + copied_logs(table.episodes)
        self.split = without_twins(self.root, self.identities, alike, self.split)
        self.train_tasks = torch.tensor(self.split["train"])

    def _adopt(self, folders: dict[int, Path], table: Table) -> None:
        """Sample from `table` from now on, unless it contradicts the settings."""
        if self._reading.labelled:
            low, high = combined(table.surveys[task] for task in self.split["train"]).extremes
            if (low == high)[table.shape.columns["reward"]]:
                raise InputError(f"{self.root}: its rewards are all the same, but SMAC needs labelled logs. Give some.")
        if self.family is not None:
            check_shape(self.root, table.shape, self.family)
        if self._reading.observation_size not in (None, table.shape.observation_size):
            raise InputError(f"observation_size is {self._reading.observation_size}, but the files have {table.shape}.")
        check_observation_space(self.root, self.observation_space, table.shape, self.family)
        limit = self.episode_limit or table.longest_episode
        if table.longest_episode > limit:
            raise InputError(
                f"{self.root}: an episode has {table.longest_episode} steps, but episode_limit is {limit}. "
                "Set it to the collector's time limit."
            )
        scale = read_observation_scale(self.root, table.shape.observation_size)
        described = self._reading.action_choices, self.family, self._manifest
        self.options = options = logged_options(self.root, *described, table.shape.action_size)
        self._check_meaning(folders, table, options)
        bounds = (
            None
            if self._reading.action_bounds is None
            else ActionBounds(self._reading.action_bounds, table.shape.action_size)
        )
        self.sampler = Sampler(table, limit, scale, options or bounds, self.family)
        if self.family is not None and self.tasks is not None:
            simulator = self.family, self.tasks
            check_against_family(
                self.root, folders, self.sampler, *simulator, allow_mismatch=self._reading.allow_mismatch
            )
        self._hold_out(table)
        reading = f"{table.fingerprint} {self.sampler.terminal_below} {None if scale is None else scale.tolist()}"
        if self._reading.action_bounds or self._reading.standardise:
            reading += f" {describe(self._reading.action_bounds)} {sorted(self._reading.standardise)}"
        if options is not None:
            reading += f" {options.choices} {options.values.tolist()}"
        self.fingerprint = hashlib.blake2b(reading.encode(), digest_size=16).hexdigest()
        self.spec = Spec(
            table.shape.observation_size,
            table.shape.action_size if options is None else len(options.values),
            discrete=options is not None,
            choices=options.choices if options and len(options.choices) > 1 else None,
            sparse=self.family is not None and self.family.sparse,
            observation_scale=None if scale is None else tuple(scale.tolist()),
            horizon=max(table.longest_episode, self.logs.horizon),
            task_size=0 if self.tasks is None else self.tasks.shape[1],
            task_count=max(self.split["train"]) + 1,
            images=self._images,
            ends_unseen=self.logs.ends_unseen,
        )
        if self._reading.standardise:
            survey = combined(table.surveys[task] for task in self.split["train"])
            units = standard_units(
                survey, table.shape, self._reading.standardise, self._images, 1.0 if scale is None else scale
            )
            self.spec = replace(self.spec, **units)

    def _check_meaning(self, folders: dict[int, Path], table: Table, options: ActionOptions | None) -> None:
        longest, surveys = table.longest_episode, {folder: table.surveys[task] for task, folder in folders.items()}
        given = self._reading.action_bounds, self._reading.action_size, self.episode_limit
        known = known_about(longest, self.family, self._manifest, *given, discrete=options is not None)
        if self._settled or (self._reading.schema and self.logs.schema):
            known = Known(
                # Later logs may well reach a little beyond the range of the table that an agent learned from.
                [-_FAR, _FAR] if self._reading.schema else self._reading.action_bounds or [-1, 1],
                self._reading.action_size or table.shape.action_size,
                endings=True,
            )
        if options is not None:
            known = replace(known, discrete=True)
            for start in range(0, len(table.rows), _ROWS_AT_ONCE):
                check_options(self.root, options, table.actions[start : start + _ROWS_AT_ONCE])
        sample = table.actions[np.unique(np.random.default_rng(0).integers(len(table.rows), size=_SAMPLED_ROWS))]
        for doubt in ambiguities(
            self.root, surveys, table.shape, sample, flat=table.flat, longest=longest, known=known
        ):
            raise InputError(doubt)

    def check_shifting(self, family: TaskFamily) -> None:
        """Refuse the `shifted` protocol if that family cannot replay these logs."""
        assert self.tasks is not None
        if family not in self._shiftable:
            behaviour = self._manifest.behaviour if self._manifest else []
            stages = [stage for stage in behaviour if stage.get("step") in self._steps]
            check_shifting(self.root, self.sampler, stages, family, self.tasks, self.train_tasks)
            self._shiftable.append(family)
