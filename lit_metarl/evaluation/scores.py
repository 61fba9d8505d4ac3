"""From rollouts to numbers. Shapes: K tasks, R repeats, E episodes, T steps."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import scored_reward
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.rollout import episode_return
from lit_metarl.data.collectors.episode_log import extremes
from lit_metarl.evaluation.estimates import Estimates


def score(family: TaskFamily, tasks: Tensor, episodes: TensorDict) -> TensorDict:
    """(N, P) tasks and their (N, E, T) transitions -> (N,) per name. The last episodes are the scored ones."""
    returns, count = episode_return(episodes), family.scored_episodes(episodes.shape[1])
    if "diverged" in episodes:
        # Where rewards are negative, an episode must not gain by blowing up. Its lost steps count as its worst.
        worst = scored_reward(episodes).where(episodes["mask"], 0).amin(dim=-1).clamp(max=0)
        lost = (~episodes["mask"] | episodes["diverged"]).sum(dim=-1)
        returns = returns + (worst * lost).where(episodes["diverged"].any(dim=-1), 0)
    each = _of_episodes(family, tasks.repeat_interleave(count, dim=0), episodes[:, -count:].flatten(0, 1))
    scores = {"return": returns[:, -count:].mean(dim=1), "trial_return": returns.sum(dim=1)}
    scores |= {name: values.cpu().double().view(-1, count).mean(dim=1) for name, values in each.items()}
    if "diverged" in episodes:
        scores["diverged"] = episodes["diverged"].flatten(1).any(dim=1)
    scores |= {f"episode_{index}": value for index, value in enumerate(returns.unbind(dim=1), start=1)}
    if family.has_success:
        successes = (episodes["success"] & episodes["mask"]).any(dim=-1).unbind(dim=1)
        scores |= {f"success_{index}": success for index, success in enumerate(successes, start=1)}
    if family.terminates:
        scores |= {f"length_{index}": mask.sum(dim=1) for index, mask in enumerate(episodes["mask"].unbind(1), start=1)}
    return TensorDict({name: value.cpu().double() for name, value in scores.items()}, batch_size=[len(tasks)])


def _of_episodes(family: TaskFamily, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
    """(N, P) and (N, T) -> (N,) per name."""
    scores = {}
    if (oracle := family.oracle_return(tasks, episodes["observation"][:, 0])) is not None:
        scores["oracle_return"] = oracle
    if family.has_success:
        scores["success"] = (episodes["success"] & episodes["mask"]).any(dim=1)
    if family.terminates:
        scores["length"] = episodes["mask"].sum(dim=1)
    return scores | family.measures(tasks, episodes)


def _moments(scores: TensorDict) -> dict[str, float]:
    """The mean of each vector, and for the agent's returns its standard deviation as `<name>_std`."""
    summary = {}
    for name, values in scores.to_dict().items():
        summary[name] = float(values.mean())
        if name in ("return", "trial_return") or name.startswith("episode_"):
            summary[f"{name}_std"] = float(values.std(correction=0))
    return summary


def summarise(scores: TensorDict) -> dict[str, float]:
    """Of (K, R) scores."""
    summary = _moments(scores.mean(dim=1))
    for name in ("return", "length"):
        if name in scores:
            summary |= {key: float(value) for key, value in extremes(name, scores[name]).items()}
    return summary


class Result:
    """One evaluation of the `chosen` task indices of each split. `parameters` is (all tasks, P), if known."""

    def __init__(
        self, step: int, chosen: dict[str, list[int]], parameters: Tensor | None, names: list[str] | None = None
    ) -> None:
        self.step = step
        #: Means over tasks. `_std` is the spread between tasks.
        self.metrics: dict[str, float] = {}
        #: Per task: its index, split, any name and parameters, and metrics. `_std` is the spread between repeats.
        self.tasks: list[dict[str, Any]] = [
            {"task": task, "split": split}
            | ({"name": names[task]} if names else {})
            | ({} if parameters is None else {"parameters": parameters[task].tolist()})
            for split, tasks in chosen.items()
            for task in tasks
        ]
        self.indices = torch.tensor([entry["task"] for entry in self.tasks])
        #: Per split: which of the K tasks are its own.
        self.rows = {split: torch.tensor([entry["split"] == split for entry in self.tasks]) for split in chosen}
        #: Per protocol: the (K, T) scored episode of each task's first trial.
        self.episodes: dict[str, TensorDict] = {}

    def add(self, protocol: str, splits: Sequence[str], scores: TensorDict, episodes: TensorDict) -> None:
        """Take in a protocol's (any, R) scores and (any, R, E, T) transitions, for all tasks of the splits."""
        entries = [entry for entry in self.tasks if entry["split"] in splits]
        if len(entries) == len(self.tasks):
            self.episodes[protocol] = episodes[:, 0, -1]
        for entry, repeats in zip(entries, scores.unbind(0), strict=True):
            entry |= {f"{protocol}/{name}": value for name, value in _moments(repeats).items()}
        for split in splits:
            self.add_summary(
                f"{protocol}/{split}", scores[torch.tensor([entry["split"] == split for entry in entries])]
            )

    def add_summary(self, prefix: str, scores: TensorDict) -> None:
        """Of (tasks, R) scores."""
        self.metrics |= {f"{prefix}/{name}": value for name, value in summarise(scores).items()}

    def add_estimates(self, split: str, estimates: Estimates) -> None:
        for place, entry in enumerate(self.tasks):
            entry |= {f"estimate/{name}": value for name, value in estimates.figures(place).items()}
        self.metrics |= {f"estimate/{split}/{name}": value for name, value in estimates.figures().items()}
