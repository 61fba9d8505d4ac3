"""Whether a simulator is the one that made some logs: it must repeat their steps, and start where they have been."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.pixels import other_entries
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import pixel_count

_MOST_STEPS = 512
_LEAST_STEPS_PER_FOLDER = 4
_QUANTILE = 0.75
# Logs lack the solver's warm start and are rounded to float32, which costs well below 1%.
_TOLERANCE = 0.05
_MOST_STARTS, _MOST_OBSERVATIONS = 32, 1024
#: In standard deviations of the logged observations.
_NEAR = 0.5
MISMATCH_REMEDY = "Correct the family, set it to null to train unscored, or set allow_mismatch to score in it anyway."


@dataclass(frozen=True)
class _Error:
    """How far one column of the logs is from the simulator's."""

    #: At the quantile, over all folders.
    size: float
    #: How much the column typically varies in the logs.
    usual: float
    #: The folders in which most steps are too far off.
    folders: list[int]

    @classmethod
    def of(cls, gaps: Tensor, usual: Tensor, folders: Tensor) -> "_Error":
        """From (folders, steps) gaps, which are NaN for a step that cannot be replayed."""
        off = gaps.nanmedian(dim=1).values > _TOLERANCE * usual + 1e-6
        return cls(float(gaps.nanquantile(_QUANTILE)), float(usual), folders[off].tolist())

    @property
    def small(self) -> bool:
        return self.size <= _TOLERANCE * self.usual + 1e-6 and not self.folders


@dataclass(frozen=True)
class Replayed:
    family: str
    steps: int
    motion: _Error
    reward: _Error

    @property
    def holds(self) -> bool:
        return self.motion.small and self.reward.small

    @property
    def blames_tasks(self) -> bool:
        """Another simulator would move otherwise too."""
        return self.motion.small and not self.reward.small

    def __str__(self) -> str:
        motion, reward = self.motion, self.reward
        report = (
            f"Of {self.steps} logged steps replayed in {self.family}, {_QUANTILE:.0%} are off by at most "
            f"{motion.size:.2g} in the next observation (a step changes it by {motion.usual:.2g}) and "
            f"{reward.size:.2g} in the reward (which varies by {reward.usual:.2g})."
        )
        if self.holds:
            return report
        cause, error = ("their rewards, so check the tasks", reward) if self.blames_tasks else ("their physics", motion)
        if error.folders:
            report += f" Most steps are off in {listing([f'goal_idx{folder}' for folder in error.folders], 5)}."
        return f"Logs and simulator disagree in {cause}. {report} Returns will not show what the logs can teach."


def replay_logs(family: TaskFamily, tasks: Tensor, folders: Sequence[int], logged: TensorDict) -> Replayed | None:
    """Some of the (folders, rows) steps, each in its one of the (all, P) tasks. None if no state can be recovered."""
    stride = math.ceil(len(folders) * _LEAST_STEPS_PER_FOLDER / _MOST_STEPS)
    chosen = torch.tensor(folders[::stride])
    logged = logged[::stride, torch.linspace(0, logged.shape[1] - 1, _MOST_STEPS // len(chosen)).long().unique()]
    own, logged = tasks.float()[chosen].repeat_interleave(logged.shape[1], dim=0), logged.reshape(-1)
    recovered = family.place(own, logged["observation"])
    if recovered is None or not recovered.any():
        return None
    replayed = family.step(logged["action"])

    def error(key: str, usual: Tensor) -> _Error:
        gaps = (replayed[key].float() - logged[key]).reshape(len(logged), -1).norm(dim=-1).where(recovered, torch.nan)
        return _Error.of(gaps.view(len(chosen), -1), usual, chosen)

    change = (logged["next_observation"].float() - logged["observation"]).norm(dim=-1).median()
    motion, reward = error("next_observation", change), error("reward", logged["reward"].std(correction=0))
    return Replayed(family.name, int(recovered.sum()), motion, reward)


def check_starts(root: Path, family: TaskFamily, tasks: Tensor, samples: Sequence[Tensor]) -> None:
    """Refuse logs that never come near where the (any, P) tasks start. `samples` are (..., S) logged observations."""
    if pixel_count(family.images) == family.observation_size:  # Distances between pictures say little.
        return
    starts = family.reset(_some(tasks, _MOST_STARTS).float(), Stream(0, "check starts"))
    logged = torch.cat([_some(sample.flatten(end_dim=-2), _MOST_OBSERVATIONS) for sample in samples])
    starts, logged = other_entries(starts, family.images), other_entries(logged, family.images).unique(dim=0)
    spread = logged.std(dim=0, correction=0)
    varied = spread > 1e-6 * logged.abs().amax(dim=0).clamp(min=1e-6)
    if len(logged) < _MOST_STARTS or not varied.any():
        return
    logged, scaled = ((rows - logged[0])[:, varied] / spread[varied] for rows in (logged, starts))
    # Either beyond all that was logged along some axis, or in a hole much wider than those between logged rows.
    beyond = torch.maximum(logged.amin(dim=0) - scaled, scaled - logged.amax(dim=0)).amax(dim=1)
    gaps = torch.cdist(logged, logged).fill_diagonal_(torch.inf).amin(dim=1)
    distance = torch.cdist(scaled, logged).amin(dim=1)
    if (torch.maximum(beyond, distance - 3 * gaps.quantile(0.99)) > _NEAR).float().mean() > 0.5:
        raise InputError(
            f"{root}: the logs never come near where {family.name} starts, such as at "
            f"({listing((f'{value:.3g}' for value in starts[0].tolist()), 4)}), and every score is earned from there. "
            f"{MISMATCH_REMEDY}"
        )


def _some(rows: Tensor, most: int) -> Tensor:
    return rows[torch.linspace(0, len(rows) - 1, min(most, len(rows))).long()]
