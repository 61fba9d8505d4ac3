"""What an evaluation can measure beyond the return. These are small, so every rank does them whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError, listing, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.data.base import TaskDataModule
from lit_metarl.evaluation.probe import probe
from lit_metarl.evaluation.protocols import FOR_ANY_TASK, ProtocolName, TaskSource, Trials
from lit_metarl.evaluation.scores import score, summarise

_MOST_CONTEXT_ROWS = 100_000


@dataclass(frozen=True)
class Studies:
    """The settings are `Evaluation`'s."""

    context_sizes: Sequence[int]
    probe: bool
    out_of_distribution: bool

    def __post_init__(self) -> None:
        for size in self.context_sizes:
            require_range(0, _MOST_CONTEXT_ROWS, context_sizes=size)

    def check(self, data: TaskDataModule, family: TaskFamily | None, protocols: Sequence[str]) -> None:
        if (asked := [name for name, value in vars(self).items() if value]) and not (family and protocols):
            raise InputError(f"evaluation.{asked[0]} needs rollouts. Set data.family and evaluation.protocols.")
        if self.context_sizes and data.spec.episodes:
            raise InputError("This method has no context to size. Leave context_sizes out, and see `episode_<k>`.")
        if self.out_of_distribution and family is not None:
            if _beyond(data, family) is None:
                raise InputError(
                    f"{family.name} has no out-of-distribution tasks. Hold some out with test_tasks, or write "
                    "`tasks_beyond` for your own family."
                )
            if not set(protocols) & set(FOR_ANY_TASK):
                raise InputError(f"Out-of-distribution tasks have no logs. Score them by {listing(FOR_ANY_TASK)}.")

    def run(self, protocol: ProtocolName, train: Trials, scored: Mapping[str, Trials]) -> dict[str, float]:
        """Metrics as `<protocol>/<split>/<name>`, for the `scored` trials of each split."""
        metrics: dict[str, float] = {}
        if self.out_of_distribution and protocol in FOR_ANY_TASK:
            table = _beyond(train.data, train.family)
            assert table is not None
            scored = {**scored, "ood": train.in_tasks(table)}
            metrics |= _named(protocol, "ood", summarise(_scores(scored["ood"], scored["ood"].run(protocol))))
        for split, trials in scored.items():
            for size in self.context_sizes:
                mean = _scores(trials, trials.run_once(protocol, size))["return"].mean()
                metrics |= _named(protocol, split, {f"context_{size}": float(mean)})
        splits = train.data.split
        held_out = {split: trials for split, trials in scored.items() if splits.get(split) != splits["train"]}
        if self.probe and held_out:
            fitted = _latents(train, protocol)
            for split, trials in held_out.items():
                metrics |= _named(protocol, split, probe(fitted, train.tasks, _latents(trials, protocol), trials.tasks))
        return metrics


def _beyond(data: TaskSource, family: TaskFamily) -> Tensor | None:
    assert data.tasks is not None
    return family.tasks_beyond(data.tasks[data.split["train"]])


def _scores(trials: Trials, episodes: TensorDict) -> TensorDict:
    return score(trials.family, trials.tasks, episodes).unflatten(0, (len(trials.indices), trials.repeats))


def _latents(trials: Trials, protocol: ProtocolName) -> Tensor:
    """(N, Z): what the last real step of the scored episode was taken with."""
    last = trials.run(protocol)[:, -1]
    return last["latent"][torch.arange(len(last), device=last["mask"].device), last["mask"].sum(dim=1) - 1]


def _named(protocol: str, split: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{protocol}/{split}/{name}": value for name, value in values.items()}
