"""What a learner is: the half of a method that learns to act, given a latent for the task.

Shapes: M tasks of a batch, B rows per task, S observation size, A action size, Z latent size.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.core.schedules import decayed
from lit_metarl.core.settings import Configurable

#: Takes one optimiser step on each named `Trainable`, and on nothing else that the loss depends on.
Descend = Callable[[str | tuple[str, ...], Tensor], None]
#: Tensors by name. What gets logged is the mean of each, over its entries and the ranks.
Metrics = dict[str, Tensor]

_ADAM = partial(torch.optim.Adam, fused=True)


def adamw(weight_decay: float) -> Callable[[list[nn.Parameter]], torch.optim.Optimizer]:
    return partial(_ADAM, weight_decay=weight_decay, decoupled_weight_decay=weight_decay > 0)


@dataclass(frozen=True)
class Trainable:
    """A network with an optimiser of its own."""

    network: nn.Module
    learning_rate: float
    decay_updates: int | None = None
    max_gradient_norm: float | None = None
    optimiser: Callable[[list[nn.Parameter]], torch.optim.Optimizer] = _ADAM
    #: The update at which it begins to learn, and its decay with it.
    start: int = 0
    #: Over so many updates its rate rises linearly from 0.
    warm_up_updates: int = 0

    def rate_at(self, update: int) -> float:
        done = max(update - self.start, 0)
        return self.learning_rate * min((done + 1) / (self.warm_up_updates + 1), 1) * decayed(done, self.decay_updates)


def starting_at(update: int, trainables: dict[str, Trainable]) -> dict[str, Trainable]:
    return {name: replace(trainable, start=update) for name, trainable in trainables.items()}


class Learner(Configurable, nn.Module, ABC):
    """Takes settings in `__init__` and creates its networks in `build`."""

    #: How many batches of transitions one update needs besides the first.
    extra_batches = 0
    #: Its γ, if it has one. Only then can the mean be taken off its rewards.
    discount: float | None = None
    #: The number of the update that is being made, from 0. Its method keeps count.
    updates = 0

    @abstractmethod
    def build(self, spec: Spec, latent_size: int) -> None: ...

    @abstractmethod
    def trainables(self) -> dict[str, Trainable]: ...

    @abstractmethod
    def act(self, observation: Tensor, latent: Tensor, *, greedy: bool, stream: Stream) -> Tensor:
        """(M, S) and (M, Z) -> (M, A)."""

    @abstractmethod
    def update(self, batch: TensorDict, latent: Tensor, stream: Stream, descend: Descend) -> Metrics:
        """Learn from the batch's (M, B) `transitions`, given (M, Z) latents. Only the `critics`' loss reaches those."""

    @abstractmethod
    def held_out_losses(self, transitions: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        """The losses on (M, B) transitions, without learning from them."""
