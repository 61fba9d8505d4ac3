"""Where a step lies in its trial, and pieces of trials whose steps still know that. Shapes: B trials, T steps."""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.random import Stream

_FLAGS = "terminated", "truncated", "mask"


def with_clock(trials: TensorDict) -> TensorDict:
    """Give whole (..., T) trials each step's `step` in its `episode`, and whether the trial is over after it."""
    index = torch.arange(trials.shape[-1], device=trials["mask"].device)
    first = (trials["terminated"] | trials["truncated"]).roll(1, dims=-1) & (index > 0)
    clock = {
        "step": index - (index * first).cummax(dim=-1).values,
        "episode": first.cumsum(dim=-1),
        "trial_over": index + 1 >= trials["mask"].sum(dim=-1, keepdim=True),
    }
    return trials.copy().update(clock)


def windows(trials: TensorDict, chosen: Tensor, steps: int, stream: Stream) -> TensorDict:
    """(B, steps) consecutive steps with their clock, from each of the (B,) `chosen` of (any, T) whole trials.

    A window that would stick out of its trial is pushed back in. If only those that fit were drawn, a trial's first
    step would be seen `steps` times more seldom than one in its middle.
    """
    flags, steps = with_clock(trials.select(*_FLAGS)[chosen]), min(steps, trials.shape[1])
    lengths = flags["mask"].sum(dim=1)
    first = stream.integers(lengths + steps - 1, 1) - (steps - 1)
    places = first.minimum(lengths[:, None] - steps).clamp(min=0) + torch.arange(steps, device=first.device)
    return trials.exclude(*_FLAGS)[chosen[:, None], places].update(flags.gather(1, places))
