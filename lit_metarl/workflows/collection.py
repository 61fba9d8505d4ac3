"""`collect`: writes a goal_idx dataset from a scripted controller."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict

from lit_metarl.data.episodes import Shape
from lit_metarl.data.folders import MAX_TASKS
from lit_metarl.data.manifest import MANIFEST, Manifest
from lit_metarl.data.writer import new_dataset, write_episode
from lit_metarl.envs.family import TaskFamily
from lit_metarl.envs.registry import make_family
from lit_metarl.rollout import episode_return, run_episode
from lit_metarl.runtime.console import track
from lit_metarl.runtime.errors import InputError, require_choice, require_range
from lit_metarl.runtime.random import Stream
from lit_metarl.runtime.settings import describe
from lit_metarl.workflows.scripted import NoisyOracle


class _Quality(NamedTuple):
    #: The behaviour checkpoint in the file names. FOCAL's configs for the point robots read 4800.
    step: int
    random_share: float


_QUALITIES = {"random": _Quality(0, 1.0), "medium": _Quality(2400, 0.5), "expert": _Quality(4800, 0.0)}


def collect(
    family: TaskFamily | str | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    task_list: str | None = None,
    task_count: int = 100,
    episodes: int = 50,
    qualities: Sequence[str] = ("random", "medium", "expert"),
    noise: float = 0.5,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write a dataset with its manifest, and return its folder. It appears whole or not at all.

    Args:
        family: A family, its name, or its `class_path` and `init_args`.
        out: The dataset's folder. By default `data/<family>`.
        task_list: Whose tasks to use. By default the family's first list.
        task_count: The length of that list.
        episodes: Files per task and quality.
        qualities: Any of random, medium and expert, written as steps 0, 2400 and 4800.
        noise: Standard deviation of the controller's action noise.
        seed: Seeds the noise and the starts.
        overwrite: Replace a dataset that is already there.
    """
    family = make_family(family)
    if family.discrete:
        raise InputError(f"Datasets hold continuous actions, and {family.name} has none. Choose another family.")
    require_range(1, MAX_TASKS, task_count=task_count)
    require_range(1, episodes=episodes)
    require_range(0, noise=noise)
    if not qualities:
        raise InputError(f"qualities is empty. Name some of {', '.join(_QUALITIES)}.")
    for quality in qualities:
        require_choice("qualities", quality, _QUALITIES)
    task_list = task_list or next(iter(family.task_lists))
    tasks = family.task_list(task_list, task_count)
    out = Path(out or Path("data", family.name)).expanduser()

    with new_dataset(out, overwrite) as root:
        behaviour = []
        for quality in dict.fromkeys(qualities):
            step, random_share = _QUALITIES[quality]
            repeated = tasks.float().repeat_interleave(episodes, dim=0)
            agent = NoisyOracle(family, repeated, noise, random_share)
            stream, starts = Stream(seed, "collect", quality), Stream(seed, "collect starts", quality)
            logs, _ = run_episode(
                agent, agent.prior(len(repeated)), family, repeated, greedy=False, stream=stream, starts=starts
            )
            _write(root, logs.unflatten(0, (task_count, episodes)), step, f"Writing {quality:<6}")
            policy = {"quality": quality, "policy": "scripted oracle", "noise": noise, "random_share": random_share}
            behaviour.append({"step": step, **policy, "return": round(float(episode_return(logs).mean()), 4)})
        manifest = Manifest(
            family=family.name,
            family_settings=describe(family.settings),
            task_list=task_list,
            seed=seed,
            episode_limit=family.horizon,
            behaviour=behaviour,
            tasks=tasks.tolist(),
        )
        (root / MANIFEST).write_text(manifest.to_json())
    return out


def _write(root: Path, logs: TensorDict, step: int, description: str) -> None:
    """(tasks, episodes, T) transitions -> a file per episode."""
    parts = [logs["observation"], logs["action"], logs["reward"][..., None], logs["next_observation"]]
    shape = Shape(parts[0].shape[-1], parts[1].shape[-1])
    rows, lengths = torch.cat(parts, dim=-1).numpy(), logs["mask"].sum(dim=-1).tolist()
    for task in track(range(len(rows)), description):
        for number, length in enumerate(lengths[task]):
            write_episode(root, task, number, step, rows[task, number, :length], shape)
