"""From rollouts to numbers. Shapes: K tasks, R repeats, E episodes, T steps."""

from typing import Any

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.envs.family import TaskFamily
from lit_metarl.rollout import episode_return


def score(family: TaskFamily, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
    """(N, P) tasks and their (N, E, T) transitions -> (N,) per name. The last episode is the scored one."""
    returns, last = episode_return(episodes), episodes[:, -1]
    scores = {"return": returns[:, -1], "trial_return": returns.sum(dim=1)}
    if (oracle := family.oracle_return(tasks, last["observation"][:, 0])) is not None:
        scores["oracle_return"] = oracle
    if family.has_success:
        scores["success"] = (last["success"] & last["mask"]).any(dim=1)
    scores |= {f"episode_{index}": value for index, value in enumerate(returns.unbind(dim=1), start=1)}
    return {name: value.cpu().double() for name, value in scores.items()}


def summarise(scores: dict[str, Any]) -> dict[str, float]:
    """The mean of each vector, and for the agent's returns its standard deviation as `<name>_std`."""
    summary = {}
    for name, values in scores.items():
        summary[name] = float(values.mean())
        if name not in ("oracle_return", "success"):
            summary[f"{name}_std"] = float(values.std(correction=0))
    return summary
