"""Tying a dataset's folders to a family's tasks, and checking the tie against the logged transitions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.spaces import Outline, flat_size, images_in
from lit_metarl.data.datasets.files.episodes import Shape
from lit_metarl.data.datasets.formats.base import Logs
from lit_metarl.data.datasets.manifest import MANIFEST, Manifest
from lit_metarl.data.datasets.scaling import ActionBounds, Bounds
from lit_metarl.envs.registry import own_classes

# Far above float32 rounding, and far below the gap between neighbouring tasks.
_TOLERANCE = 1e-3


def manifest_family(root: Path, manifest: Manifest | None) -> TaskFamily | None:
    """The family that the manifest names, if it is one of ours."""
    if manifest is None or manifest.family not in own_classes():
        return None
    try:
        return resolve_name(own_classes()[manifest.family])(**manifest.family_settings)
    except (TypeError, InputError) as error:
        raise InputError(
            f"{root / MANIFEST}: family_settings do not fit {manifest.family} ({error}). Correct them."
        ) from None


def folder_tasks(
    logs: Logs,
    family: TaskFamily,
    stated: Sequence[float | Sequence[float]] | None,
    manifest: Manifest | None,
    task_list: str | None,
    task_count: int | None,
) -> Tensor:
    """(N, P): the task of each folder, as the user has stated it, or else as the dataset or a published list has."""
    if stated is not None:
        return family.as_tasks(stated)
    root = logs.root
    if manifest is None and (named := logs.stated_tasks()) is not None:
        return _named_tasks(root, family, torch.tensor(named, dtype=torch.float64), task_list)
    if logs.names is not None and task_list is None:
        raise InputError(
            f"{root}: nothing tells which task of {family.name} each of its names stands for. Set task_parameters, "
            f"as in {{{logs.names[0]}: ...}}, or leave family out."
        )
    if manifest is None:
        if task_list is None or task_count is None:
            raise InputError(
                f"{root}: has no {MANIFEST}, so its tasks are unknown. Set task_list "
                f"({', '.join(family.task_lists)}) and task_count, or task_parameters, "
                "or set family to null to train unscored."
            )
        return family.task_list(task_list, task_count, exactly=True)
    tasks = torch.tensor(manifest.tasks, dtype=torch.float64)
    if tasks.shape[1] != family.task_size:
        raise InputError(
            f"{root / MANIFEST}: its tasks have {tasks.shape[1]} parameters, and those of {family.name} "
            f"{family.task_size}. Use the family that made the data, {manifest.family}."
        )
    listed = tasks if task_list is None else family.task_list(task_list, len(tasks))
    if listed.shape != tasks.shape or not torch.allclose(tasks, listed, atol=1e-5):
        raise InputError(
            f"{root / MANIFEST}: its {manifest.family} tasks are not {family.name}'s task_list {task_list!r}. "
            "Use the family that made the data, or set task_list to null to take the manifest's tasks."
        )
    return tasks


def _named_tasks(root: Path, family: TaskFamily, tasks: Tensor, task_list: str | None) -> Tensor:
    if tasks.shape[1] != family.task_size:
        raise InputError(
            f"{root}: it states {tasks.shape[1]} number(s) for each task, and a task of {family.name} has "
            f"{family.task_size}. Set family to the one that made the data, or give task_parameters."
        )
    listed = tasks if task_list is None else family.task_list(task_list, len(tasks))
    # In folders' names they are rounded to three decimals.
    if listed.shape != tasks.shape or not torch.allclose(tasks, listed, atol=_TOLERANCE):
        raise InputError(
            f"{root}: the goals that it states are not {family.name}'s task_list {task_list!r}. "
            "Set task_list to null to take its own."
        )
    return listed


def check_action_units(root: Path, family: TaskFamily | None, manifest: Manifest | None, bounds: Bounds | None) -> None:
    """Logs of an environment with bounds of its own may be in its units or in ours, and only their author knows."""
    if family is not None and family.discrete:
        if bounds is not None:
            raise InputError(
                f"{root}: {family.name} has discrete actions, which have no bounds. Leave action_bounds out."
            )
    elif manifest is not None and manifest.behaviour:
        if bounds is not None and [set(np.ravel(bound)) for bound in bounds] != [{-1}, {1}]:
            raise InputError(f"{root}: `collect` wrote it, so its actions lie in [-1, 1]. Leave action_bounds out.")
    elif bounds is None and family is not None and family.own_action_bounds is not None:
        raise InputError(
            f"{root}: the units of its actions are unknown. Set action_bounds to {family.own_action_bounds} if they "
            f"are {family.name}'s, or to [-1, 1] if they have been rescaled."
        )
    elif bounds is not None and family is not None and family.own_spaces is not None:
        known: Bounds = family.own_action_bounds or [-1.0, 1.0]
        if not any(ActionBounds(bounds, family.action_size).equal(other) for other in (known, [-1, 1])):
            raise InputError(
                f"{root}: action_bounds is {bounds}, but {family.name} takes actions in {known}, so the same action "
                "would mean one thing in training and another there. Give its bounds, even if the logs use less."
            )


def check_shape(root: Path, shape: Shape, family: TaskFamily) -> None:
    expected = Shape(family.observation_size, family.action_size)
    # Choices may be logged by their values. `logged_options` checks their number.
    if shape != (expected._replace(action_size=shape.action_size) if family.discrete else expected):
        raise InputError(
            f"{root}: its shape differs from the family's: the files have {shape}, but {family.name} has "
            f"{expected}. Set family to the one that made the data, or leave it out."
        )


def _named_sizes(space: Outline) -> object:
    if "parts" not in space:
        return flat_size(space)
    return [(key, _named_sizes(part)) for key, part in zip(space["keys"], space["parts"], strict=True)]


def check_observation_space(root: Path, space: Outline | None, shape: Shape, family: TaskFamily | None) -> None:
    """Refuse logs whose stated space is not that of their files, or whose parts lie otherwise than the family's."""
    if space is None:
        return
    if flat_size(space) != shape.observation_size:
        raise InputError(f"{root}: states observations of {flat_size(space)} entries, but has {shape}. Write it anew.")
    if family is not None and "parts" in space and "parts" in (own := family.observation_outline):
        logged, expected = (_named_sizes(each) for each in (space, own))
        if logged != expected:
            raise InputError(
                f"{root}: its observations have the parts and sizes {logged}, and those of {family.name} {expected}, "
                "in that order. Give write_dataset the environment's observation_space."
            )
    if family is not None and family.images and images_in(space) not in ((), tuple(family.images)):
        raise InputError(
            f"{root}: has the images {list(images_in(space))}, but {family.name} has {list(family.images)}. "
            "Log them as the environment gives them."
        )


def check_tasks(folders: Mapping[int, Path], family: TaskFamily, tasks: Tensor, logged: TensorDict) -> None:
    """Refuse logs that their supposed tasks cannot have made. `logged` is (folders, rows)."""
    errors = family.mismatch(tasks[list(folders)].float(), logged)
    if errors is None:
        return
    worst = errors.amax(dim=1)
    if wrong := int((worst > _TOLERANCE).sum()):
        task = list(folders)[int(worst.argmax())]
        raise InputError(
            f"{folders[task]}: the logged rewards or motion do not fit the {family.name} task "
            f"{np.round(tasks[task].numpy(), 4).tolist()} (off by {worst.max():.3g}; {wrong} of {len(folders)} "
            "tasks disagree). Check family, task_list and task_count, and that the files hold dense rewards."
        )
