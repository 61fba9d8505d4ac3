"""Cutting rollouts into trials, and keeping finished ones.

Shapes: N environments, R steps of a rollout, K trials per environment, T steps of the longest trial.
"""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.random import Stream
from lit_metarl.core.windows import windows

_TRIALS_AT_ONCE = 256
_KEPT = (
    *("observation", "action", "reward", "next_observation", "terminated", "truncated", "mask"),
    *("cell", "likelihood", "imagined", "diverged", "task"),
)


def _blank(like: TensorDict, *shape: int) -> TensorDict:
    zeros = {key: value.new_zeros(*shape, *value.shape[like.ndim :]) for key, value in like.to_dict().items()}
    return TensorDict(zeros, batch_size=shape)


def cut_into_trials(
    rollout: TensorDict, unfinished: TensorDict | None, length: int
) -> tuple[Tensor, TensorDict, TensorDict, TensorDict]:
    """Continue the (N, T) `unfinished` trials by an (N, R) rollout. Padding is 0, so its `mask` is false.

    Returns:
        Each step's (N, R) index among the (N, K, T) trials that the rollout touches; those trials; the
        (any, T) of them that are now finished; and the (N, T) that the next rollout continues.
    """
    over, steps = rollout["trial_over"], rollout.select(*_KEPT, strict=False)
    index, finished_count = over.cumsum(dim=1) - over.long(), over.sum(dim=1)
    if over.shape[1] == length and (rollout["position"][:, -1] == length - 1).all():  # Each is one whole trial.
        return index, steps.unsqueeze(1), steps, _blank(steps, len(rollout), length)
    environments = torch.arange(len(rollout), device=over.device)
    trials = _blank(steps, len(rollout), int(finished_count.max()) + 1, length)
    if unfinished is not None:
        trials[:, 0] = unfinished
    trials[environments[:, None], index, rollout["position"]] = steps
    finished = torch.arange(trials.shape[1], device=over.device) < finished_count[:, None]
    return index, trials[:, : int(index.max()) + 1], trials[finished], trials[environments, finished_count]


class TrialBuffer:
    """A ring of the latest `capacity` trials. It takes memory as they come, where TorchRL's takes all at once.

    Unless it `replaces` the oldest, it keeps the first for good.
    """

    def __init__(self, capacity: int, *, replaces: bool = True) -> None:
        self._capacity, self._replaces, self._added = capacity, replaces, 0
        self._trials: TensorDict | None = None

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, trials: TensorDict) -> None:
        """Take in (any, T) trials."""
        if not self._replaces:
            trials = trials[: self._capacity - len(self)]
        needed = min(self._added + len(trials), self._capacity)
        if self._trials is None or len(self._trials) < needed:
            grown = _blank(trials, min(2 * needed, self._capacity), trials.shape[1])
            if self._trials is not None:
                grown[: len(self._trials)] = self._trials
            self._trials = grown
        places = torch.arange(self._added, self._added + len(trials)) % self._capacity
        self._trials[places[-self._capacity :]] = trials[-self._capacity :]
        self._added += len(trials)

    def sample(self, batches: int, size: int, stream: Stream, window: int | None = None) -> TensorDict:
        """(batches, size, T), or a `window` of each, with no trial twice in a batch."""
        assert self._trials is not None
        chosen = stream.uniform(torch.empty(batches, len(self))).topk(size).indices.to(self._trials["mask"].device)
        if window is None:
            return self._trials[chosen]
        return windows(self._trials, chosen.flatten(), window, stream).unflatten(0, (batches, size))

    def state_dict(self) -> dict[str, Any]:
        # A slice would be saved with the whole storage behind it, and a GPU may have no room for a copy.
        parts = {} if self._trials is None else self._trials[: len(self)].to_dict()
        filled = {key: part.to("cpu", copy=True) for key, part in parts.items()} or None
        return {"trials": filled, "added": self._added}

    def load_state_dict(self, state: dict[str, Any], convert: Callable[[TensorDict], TensorDict]) -> None:
        if state["trials"] is not None:
            stored = TensorDict(state["trials"], batch_size=state["trials"]["mask"].shape)
            # Oldest first and into their old places, which also works if the capacity has changed.
            self._added = state["added"] - len(stored) if len(stored) == self._capacity and self._replaces else 0
            self._trials = _blank(convert(stored[:0]), min(len(stored), self._capacity), stored.shape[1])
            for places in ((torch.arange(len(stored)) + state["added"]) % len(stored)).split(_TRIALS_AT_ONCE):
                self.add(convert(stored[places]))
