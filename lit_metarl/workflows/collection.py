"""`collect`: writes a goal_idx dataset from a script, or from a learner as it learns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from lit_metarl.core.agent import Agent, Belief
from lit_metarl.core.errors import InputError, listing, require_choice, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.limits import LARGEST, check_steps
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from lit_metarl.core.settings import defaults
from lit_metarl.data.datasets.files.folders import MAX_TASKS
from lit_metarl.data.datasets.writer import new_dataset
from lit_metarl.envs.checks import check_family
from lit_metarl.envs.families.board import Board
from lit_metarl.envs.registry import make_family
from lit_metarl.workflows.q_learning import QLearning
from lit_metarl.workflows.scripted import NoisyOracle, Wanderer
from lit_metarl.workflows.writing import destination, write_manifest, write_stage


class _Quality(NamedTuple):
    #: The behaviour checkpoint in the file names. FOCAL's configs for the point robots read 4800.
    step: int
    random_share: float


_QUALITIES = {"random": _Quality(0, 1.0), "medium": _Quality(2400, 0.5), "expert": _Quality(4800, 0.0)}
_BY_SAC = ("per-task", "conditioned")
#: Those that only some policies have a use for.
_SETTINGS = {
    "scripted": ("qualities", "noise"),
    "wandering": ("margin",),
    "q-learning": ("stages",),
    **dict.fromkeys(_BY_SAC, ("updates", "stages", "learner", "replay")),
}


def collect(
    family: TaskFamily | str | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    task_list: str | None = None,
    task_count: int = 100,
    episodes: int = 50,
    policy: str | None = None,
    qualities: Sequence[str] = ("random", "medium", "expert"),
    noise: float = 0.5,
    margin: float = 0.0,
    updates: int = 100_000,
    stages: int = 5,
    learner: Mapping[str, Any] | None = None,
    replay: Mapping[str, Any] | None = None,
    seed: int = 0,
    accelerator: str = "auto",
    overwrite: bool = False,
) -> Path:
    """Write a dataset with its manifest, and return its folder. It appears whole or not at all.

    Where the family has a controller, every step is labelled with its optimal action. SAC trains in the run folder
    `<out>-behaviour`, and the same call continues it after a kill.

    Args:
        family: A family, its name, or its `class_path` and `init_args`.
        out: The dataset's folder. By default `data/<family>`.
        task_list: Whose tasks to use. By default the family's first list.
        task_count: The length of that list, unless it is fixed.
        episodes: Files per task and quality or stage. For `q-learning`, the learners in each task.
        policy: The family's `scripted` controller, or SAC: one `per-task`, or one `conditioned` on the task.
            By default the controller if there is one, and else the last. `wandering` covers the states and knows
            nothing of the task, as DPT needs. In a grid or room, `q-learning` writes each episode of tabular learners.
        qualities: Of the controller: any of random, medium and expert, written as steps 0, 2400 and 4800.
        noise: Standard deviation of the controller's action noise. A discrete one takes the highest entry after it.
        margin: For `wandering`, how far its made-up tasks reach beyond the real ones, as a share of their range.
        updates: How long SAC trains.
        stages: At how many evenly spaced points of that it writes episodes. For `q-learning`, each learner's episodes.
        learner: Arguments of its `SoftActorCritic`. By default its rate decays over the `updates`.
        replay: Arguments of its `OffPolicyDataModule`, but for the tasks.
        seed: Seeds the training, the noise and the starts.
        accelerator: Where SAC trains: cpu or cuda. By default a CUDA device if there is one.
        overwrite: Replace a dataset that is already there.
    """
    family = make_family(family)
    require_range(1, MAX_TASKS, task_count=task_count)
    require_range(1, LARGEST["episodes"], episodes=episodes)
    require_choice("accelerator", accelerator, ("auto", "cpu", "gpu", "cuda"))
    scripted = family.has_controller
    policy = policy or ("scripted" if scripted else "conditioned")
    possible = [*["scripted", "wandering"] * scripted, *["q-learning"] * isinstance(family, Board), *_BY_SAC]
    require_choice(f"policy for {family.name}", policy, possible)
    given: dict[str, Any] = {"qualities": tuple(qualities), "noise": noise, "margin": margin}
    given |= {"updates": updates, "stages": stages, "learner": learner, "replay": replay}
    others = {name: value for name, value in given.items() if name not in _SETTINGS[policy]}
    if unused := [name for name, value in others.items() if value != defaults(collect)[name]]:
        raise InputError(f"The {policy} policy has no use for {listing(unused)}. Leave that out, or set policy.")
    task_list = task_list or next(iter(family.task_lists))
    tasks, out = family.task_list(task_list, task_count), destination(out, family, overwrite)
    if policy in _BY_SAC:
        # These load Lightning, which takes seconds, and which a script has no use for.
        from lit_metarl.workflows.behaviour import train_behaviour
        from lit_metarl.workflows.recording import collect_from

        checkpoints = train_behaviour(
            family,
            Path(f"{out.resolve()}-behaviour"),
            task_list=task_list,
            task_count=len(tasks),
            per_task=policy == "per-task",
            updates=updates,
            stages=stages,
            learner=learner or {},
            replay=replay or {},
            seed=seed,
            accelerator=accelerator,
        )
        return collect_from(checkpoints, out, episodes=episodes, seed=seed, overwrite=overwrite)

    require_range(0, noise=noise, margin=margin)
    require_range(1, LARGEST["stages"], stages=stages)
    if not qualities:
        raise InputError(f"qualities is empty. Name some of {', '.join(_QUALITIES)}.")
    for quality in qualities:
        require_choice("qualities", quality, _QUALITIES)
    check_steps("task_count and episodes", len(tasks) * episodes * family.horizon)
    check_family(family, tasks)
    with new_dataset(out, overwrite) as root:
        play = _Play(root, family, tasks, episodes, seed)
        if policy == "scripted":
            behaviour = [play.scripted(quality, noise) for quality in dict.fromkeys(qualities)]
        else:
            behaviour = play.wandering(margin) if policy == "wandering" else play.q_learning(stages)
        write_manifest(root, family, task_list, tasks, seed, behaviour)
    return out


class _Play:
    """Writes so many `episodes` in each task, side by side, for the agents that need no training."""

    def __init__(self, root: Path, family: TaskFamily, tasks: Tensor, episodes: int, seed: int) -> None:
        self._root, self._family, self._seed, self._shape = root, family, seed, (len(tasks), episodes)
        self._tasks = tasks.float().repeat_interleave(episodes, dim=0)

    def _stage(self, agent: Agent, belief: Belief | None, step: int, name: str | int) -> tuple[dict[str, Any], Belief]:
        stream, starts = Stream(self._seed, "collect", name), Stream(self._seed, "collect starts", name)
        belief = agent.prior(len(self._tasks)) if belief is None else belief
        logs, belief = run_episode(
            agent, belief, self._family, self._tasks, greedy=False, stream=stream, starts=starts, labelled=True
        )
        by_task = logs.unflatten(0, self._shape).unbind(0)
        return write_stage(self._root, self._family, step, len(by_task), by_task), belief

    def scripted(self, quality: str, noise: float) -> dict[str, Any]:
        step, random_share = _QUALITIES[quality]
        summary, _ = self._stage(NoisyOracle(self._family, self._tasks, noise, random_share), None, step, quality)
        policy = {"quality": quality, "policy": "scripted oracle", "noise": noise, "random_share": random_share}
        return {"step": step, **policy, **summary}

    def wandering(self, margin: float) -> list[dict[str, Any]]:
        summary, _ = self._stage(Wanderer(self._family, self._tasks, margin), None, 0, "wandering")
        return [{"step": 0, "policy": "wandering", **summary}]

    def q_learning(self, stages: int) -> list[dict[str, Any]]:
        """A file's number is its learner's, and its step counts that learner's episodes."""
        assert isinstance(self._family, Board)
        learner, belief, behaviour = QLearning(self._family), None, []
        for step in range(stages):
            summary, belief = self._stage(learner, belief, step, step)
            behaviour.append({"step": step, "policy": "Q-learning", **summary})
        return behaviour
