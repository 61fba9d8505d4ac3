"""Replays logged steps in the simulator, to see whether it is the one that made them."""

from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.envs.family import TaskFamily

_MOST_STEPS = 512
_QUANTILE = 0.75
# Logs lack the solver's warm start and are rounded to float32, which costs well below 1%.
_TOLERANCE = 0.05


@dataclass(frozen=True)
class Agreement:
    """Per compared key: its error at the quantile, and how much it typically varies in the logs."""

    family: str
    steps: int
    errors: dict[str, tuple[float, float]]

    @property
    def holds(self) -> bool:
        return all(error <= _TOLERANCE * usual + 1e-6 for error, usual in self.errors.values())

    def __str__(self) -> str:
        (observation, change), (reward, spread) = self.errors.values()
        report = (
            f"Of {self.steps} logged steps replayed in {self.family}, {_QUANTILE:.0%} are off by at most "
            f"{observation:.2g} in the next observation (a step changes it by {change:.2g}) and {reward:.2g} in "
            f"the reward (which varies by {spread:.2g})."
        )
        if self.holds:
            return report
        cause = "their physics" if observation > _TOLERANCE * change else "their rewards, so check the tasks"
        return f"Logs and simulator disagree in {cause}. {report} Returns will not show what the logs can teach."


def replay_logs(family: TaskFamily, tasks: Tensor, logged: TensorDict) -> Agreement | None:
    """Some of the (N, rows) steps of the (N, P) tasks. None if the family cannot recover their states."""
    chosen = torch.linspace(0, logged.numel() - 1, _MOST_STEPS).long().unique()
    tasks, logged = tasks.float()[chosen // logged.shape[1]], logged.reshape(-1)[chosen]
    recovered = family.place(tasks, logged["observation"])
    if recovered is None or not recovered.any():
        return None
    logged, replayed = logged[recovered], family.step(logged["action"])[recovered]
    usual = {
        "next_observation": (logged["next_observation"] - logged["observation"]).norm(dim=-1).median(),
        "reward": logged["reward"].std(correction=0),
    }
    gaps = {key: (replayed[key] - logged[key]).reshape(len(logged), -1).norm(dim=-1) for key in usual}
    errors = {key: (float(gaps[key].quantile(_QUANTILE)), float(usual[key])) for key in usual}
    return Agreement(family.name, len(logged), errors)
