"""An actor and critics for several discounts at once.

Shapes: B trials, K steps of each, F features, G discounts, C critics, A action size, O outputs per value.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.nn.ensemble import Ensemble
from lit_metarl.nn.heads import TanhGaussianHead, build_action_head
from lit_metarl.nn.mlp import MLP
from lit_metarl.nn.policies import Policy
from lit_metarl.nn.value_losses import symlog


class Actor(nn.Module):
    """One network with an output for each discount."""

    def __init__(self, spec: Spec, feature_size: int, hidden_sizes: Sequence[int], discounts: int) -> None:
        super().__init__()
        self.head = build_action_head(spec, TanhGaussianHead(log_std_bounds=(-5, 2)))
        self.network = MLP(feature_size, hidden_sizes, discounts * self.head.input_size, "fan_in")

    def forward(self, features: Tensor) -> Tensor:
        """(..., F) -> (..., G, any), from which its `head` makes the policies."""
        return self.network(features).unflatten(-1, (-1, self.head.input_size))


class Critics(nn.Module):
    """Each is given the discount and the action. If a value is one number, a discrete one gives all at once."""

    discounts: Tensor

    def __init__(
        self,
        spec: Spec,
        feature_size: int,
        hidden_sizes: Sequence[int],
        discounts: Sequence[float],
        count: int,
        outputs: int,
    ) -> None:
        super().__init__()
        self.choices, self.per_option = spec.action_choices, spec.discrete and outputs == 1
        self.register_buffer("discounts", torch.tensor(discounts), persistent=False)
        if self.per_option:
            sizes = [feature_size, *hidden_sizes, len(discounts) * spec.action_size]
        else:
            sizes = [feature_size + 1 + spec.action_size, *hidden_sizes, outputs]
        self.networks = Ensemble(sizes, members=1, copies=count)

    def forward(self, features: Tensor, action: Tensor, *, frozen: bool = False) -> Tensor:
        """(B, K, F) and (B, K, G, A) -> (C, B, K, G, O). If `frozen`, gradients reach only the inputs."""
        if self.per_option:
            values = self.networks(features, None, frozen=frozen).unflatten(-1, action.shape[-2:])
            return (values * action).sum(dim=-1, keepdim=True) / len(self.choices)
        parts = features[:, :, None], symlog(1 / (1 - self.discounts))[:, None], action
        inputs = torch.cat([part.expand(*action.shape[:-1], -1) for part in parts], dim=-1)
        return self.networks(inputs.flatten(1, 2), None, frozen=frozen).unflatten(2, action.shape[1:3])

    def action_of(self, policy: Policy, stream: Stream) -> Tensor:
        """What to give them for a policy's value. A gradient passes through it."""
        drawn, _ = policy.rsample(stream)
        # For a choice, that is every option's probability. Only a mean of their values may be taken with it.
        return drawn if self.per_option or not self.choices else policy.sample(stream) + (drawn - drawn.detach())
