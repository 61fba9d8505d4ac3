"""Turns collected episodes into a goal_idx dataset. Shapes: E episodes per task, T steps."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.process.console import track
from lit_metarl.core.rollout import episode_return
from lit_metarl.core.settings import describe
from lit_metarl.data.datasets.files.episodes import Shape
from lit_metarl.data.datasets.files.labels import add_labels
from lit_metarl.data.datasets.manifest import MANIFEST, Manifest, write_observation_space
from lit_metarl.data.datasets.options import ActionOptions
from lit_metarl.data.datasets.writer import add_terminals, check_destination, write_episode


def destination(out: str | Path | None, family: TaskFamily, overwrite: bool) -> Path:
    # A family's name may come from someone else's checkpoint, and must not choose the place.
    out = Path(out or Path("data", re.sub(r"[/\\]|^\.", "-", family.name))).expanduser()
    check_destination(out, overwrite)
    return out


def write_stage(root: Path, family: TaskFamily, step: int, tasks: int, logs: Iterable[TensorDict]) -> dict[str, float]:
    """Write each task's (E, T) episodes, and sum them up for the manifest. One that diverged leaves a gap."""
    returns, diverged = [], 0
    for task, episodes in zip(track(range(tasks), f"Writing step {step}"), logs, strict=True):
        parts = [
            episodes["observation"],
            episodes["action"],
            episodes["reward"][..., None],
            episodes["next_observation"],
        ]
        shape = Shape(parts[0].shape[-1], parts[1].shape[-1])
        rows, lengths = torch.cat(parts, dim=-1).float().numpy(), episodes["mask"].sum(dim=-1).tolist()
        sound = ~episodes.get("diverged", torch.zeros_like(episodes["mask"])).any(dim=1)
        if not sound.any():
            raise InputError(f"Every simulation of task {task} diverged. Use other tasks, or more episodes.")
        terminal, names, written = (episodes["terminated"] & episodes["mask"]).any(dim=1), [], {}
        for number in sound.nonzero()[:, 0].tolist():
            path = write_episode(root, task, number, step, rows[number, : lengths[number]], shape, family.images)
            names += [path.name] * bool(terminal[number])
            written[path.name] = number
        if "optimal_action" in episodes:
            labels = episodes["optimal_action"].numpy()
            add_labels(path.parent, {name: labels[number, : lengths[number]] for name, number in written.items()})
        if family.terminates:  # A length would not tell a terminal from a truncation.
            add_terminals(path.parent, names)
        returns.append(episode_return(episodes)[sound])
        diverged += int((~sound).sum())
    summary = {"return": round(float(torch.cat(returns).mean()), 4)}
    if diverged:
        warnings.warn(f"At step {step}, {diverged} simulation(s) diverged. Their episodes are left out.", stacklevel=1)
    return summary | ({"diverged": diverged} if diverged else {})


def write_manifest(
    root: Path, family: TaskFamily, task_list: str | None, tasks: Tensor, seed: int, behaviour: list[dict[str, Any]]
) -> None:
    manifest = Manifest(
        family=family.name,
        family_settings=describe(family.settings),
        task_list=task_list,
        seed=seed,
        episode_limit=family.horizon,
        action_choices=ActionOptions.of_family(family).listed() if family.discrete else None,
        behaviour=behaviour,
        tasks=tasks.tolist(),
    )
    (root / MANIFEST).write_text(manifest.to_json())
    write_observation_space(root, family.observation_outline)
