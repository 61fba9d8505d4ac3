"""Replays logged steps in the simulator, to see whether it is the one that made them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.envs.family import TaskFamily
from lit_metarl.runtime.errors import listing

_MOST_STEPS = 512
_LEAST_STEPS_PER_FOLDER = 4
_QUANTILE = 0.75
# Logs lack the solver's warm start and are rounded to float32, which costs well below 1%.
_TOLERANCE = 0.05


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
class Agreement:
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


def replay_logs(family: TaskFamily, tasks: Tensor, folders: Sequence[int], logged: TensorDict) -> Agreement | None:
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
        gaps = (replayed[key] - logged[key]).reshape(len(logged), -1).norm(dim=-1).where(recovered, torch.nan)
        return _Error.of(gaps.view(len(chosen), -1), usual, chosen)

    change = (logged["next_observation"] - logged["observation"]).norm(dim=-1).median()
    motion, reward = error("next_observation", change), error("reward", logged["reward"].std(correction=0))
    return Agreement(family.name, int(recovered.sum()), motion, reward)
