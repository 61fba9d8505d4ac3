"""Returns and advantages over trials. Shapes: N environments, R steps."""

from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.lazy import from_torchrl

TimeLimit = Literal["bootstrap", "terminal", "mask"]


def _estimate(
    reward: Tensor, value: Tensor, next_value: Tensor, cut: Tensor, final: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """(..., R) each. The sum ends where a step is `cut`, and after a `final` one `next_value` does not count."""
    estimate = from_torchrl("objectives.value.functional").generalized_advantage_estimate
    # As plain numbers, it would round the two factors to single precision.
    factors = value.new_full((), discount), value.new_full((), gae_lambda)
    return estimate(*factors, *(part[..., None] for part in (value, next_value, reward, cut, final)))[0][..., 0]


def discounted_sums(rewards: Tensor, discount: float, last: Tensor | None = None) -> Tensor:
    """(..., R) -> (..., R): the return from each step on, up to the next that is marked as `last`."""
    zeros = torch.zeros_like(rewards)
    last = zeros.bool() if last is None else last
    return _estimate(rewards, zeros, zeros, last, last, discount, 1)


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
    masked = steps["truncated"] & ~terminated if time_limit == "mask" else torch.zeros_like(over)
    masked = masked | steps["diverged"] if "diverged" in steps else masked
    # A last step that pays just its value has no advantage.
    reward = steps["reward"].where(~masked, value)
    return _estimate(reward, value, next_value, over | masked, final | masked, discount, gae_lambda)
