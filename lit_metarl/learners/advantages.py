"""Returns and advantages over trials. Shapes: N environments, R steps."""

from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor

TimeLimit = Literal["bootstrap", "terminal", "mask"]


def discounted_sums(values: Tensor, factors: Tensor) -> Tensor:
    """(..., R) each -> (..., R): x[t] = values[t] + factors[t] × x[t + 1], with 0 beyond the end."""
    total, totals = torch.zeros_like(values[..., 0]), []
    for value, factor in zip(reversed(values.unbind(dim=-1)), reversed(factors.unbind(dim=-1)), strict=True):
        totals.append(total := torch.addcmul(value, factor, total))
    return torch.stack(totals[::-1], dim=-1)


def advantages(
    steps: TensorDict, value: Tensor, next_value: Tensor, *, discount: float, gae_lambda: float, time_limit: TimeLimit
) -> Tensor:
    """(N, R) generalised advantage estimates (Schulman et al., ICLR 2016).

    A trial is one long episode to the learner: what an episode finds out pays in the next, however it
    ended. So only a trial's end cuts the sum. Nothing follows it if its last episode terminated.
    If that ran out of time, `time_limit` decides:

    - `bootstrap`: it could have gone on, and `next_value` stands for the rest.
    - `terminal`: nothing follows.
    - `mask`: as in VariBAD's code, the step gets advantage 0, and so does every other that hits a time
      limit. That cuts the credit between episodes, and is only for matching the authors' curves.

    A step in which the simulation diverged is always masked so.
    """
    over, terminated = steps["trial_over"], steps["terminated"]
    final = over & terminated if time_limit == "bootstrap" else over
    surprise = steps["reward"] + discount * next_value.where(~final, 0) - value
    masked = steps["truncated"] & ~terminated if time_limit == "mask" else torch.zeros_like(over)
    masked = masked | steps["diverged"] if "diverged" in steps else masked
    factors = torch.full_like(value, discount * gae_lambda).where(~(over | masked), 0)
    return discounted_sums(surprise.where(~masked, 0), factors)
