"""Action heads: from an actor's last outputs to a policy. Shapes: A action size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.policies import Categorical, DiagonalGaussian, Policy, TanhGaussian


class ActionHead(Configurable, nn.Module, ABC):
    """The base of all action heads. It takes settings in `__init__`, and any parameters learn with the actor."""

    #: Whether its actions are one-hot choices.
    discrete = False
    #: How many outputs it needs of the actor.
    input_size: int

    @abstractmethod
    def build(self, spec: Spec) -> None:
        """Set `input_size`, and create any parameters."""

    @abstractmethod
    def forward(self, outputs: Tensor) -> Policy:
        """From the actor's (..., input_size) outputs."""


class CategoricalHead(ActionHead):
    """The head for discrete actions: a softmax over the options of each choice."""

    discrete = True

    def build(self, spec: Spec) -> None:
        self.input_size, self.choices = spec.action_size, spec.action_choices

    def forward(self, outputs: Tensor) -> Categorical:
        return Categorical(outputs, self.choices)


class TanhGaussianHead(ActionHead):
    """SAC's head: a squashed Gaussian, whose mean and spread both depend on the state.

    Args:
        log_std_bounds: The least and the greatest log σ.
    """

    def __init__(self, log_std_bounds: Sequence[float] = (-10, 2)) -> None:
        super().__init__()
        self.log_std_bounds = _bounds(log_std_bounds)

    def build(self, spec: Spec) -> None:
        self.input_size = 2 * spec.action_size

    def forward(self, outputs: Tensor) -> TanhGaussian:
        mean, log_std = outputs.chunk(2, dim=-1)
        return TanhGaussian(mean, log_std.clamp(*self.log_std_bounds))


class GaussianHead(ActionHead):
    """The head of PPO, IQL and TD3: a Gaussian whose spread is the same in every state.

    Args:
        std: The spread at first.
        learn_std: Whether the spread learns.
        log_std_bounds: The least and the greatest log σ, if it has any.
        squash_mean: Keep the mean within [-1, 1], by a tanh.
    """

    def __init__(
        self,
        std: float = 1.0,
        learn_std: bool = True,
        log_std_bounds: Sequence[float] | None = None,
        squash_mean: bool = False,
    ) -> None:
        super().__init__()
        require_range(1e-9, std=std)
        self.std, self.learn_std, self.squash_mean = std, learn_std, squash_mean
        self.log_std_bounds = None if log_std_bounds is None else _bounds(log_std_bounds)

    def build(self, spec: Spec) -> None:
        self.input_size, log_std = spec.action_size, torch.full([spec.action_size], math.log(self.std))
        self.log_std = nn.Parameter(log_std) if self.learn_std else nn.Buffer(log_std, persistent=False)

    def forward(self, outputs: Tensor) -> DiagonalGaussian:
        log_std = self.log_std if self.log_std_bounds is None else self.log_std.clamp(*self.log_std_bounds)
        return DiagonalGaussian(outputs.tanh() if self.squash_mean else outputs, log_std)


def _bounds(given: Sequence[float]) -> tuple[float, float]:
    if len(given) != 2 or not given[0] <= given[1]:
        raise InputError(f"log_std_bounds is {list(given)}. Give the least and the greatest log σ, in that order.")
    return given[0], given[1]


def build_action_head(spec: Spec, continuous: ActionHead) -> ActionHead:
    """The method's own head if it has one, and else the one for the space. A learner gives its `continuous` one."""
    head = deepcopy(spec.action_head) or (CategoricalHead() if spec.discrete else continuous)
    if not isinstance(head, ActionHead) or head.discrete != spec.discrete:
        raise InputError(
            f"The action_head {type(head).__name__} is no head for {'discrete' if spec.discrete else 'continuous'} "
            "actions. Give one that is, or leave it out."
        )
    head.build(spec)
    return head
