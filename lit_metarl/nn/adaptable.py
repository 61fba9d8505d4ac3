"""A policy whose weights are an argument, so that each task can have its own.

Shapes: M tasks, W weights, S observation size, A action size.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.heads import GaussianHead, build_action_head
from lit_metarl.nn.mlp import check_widths
from lit_metarl.nn.observations import build_observation_encoder
from lit_metarl.nn.policies import Categorical, ClippedGaussian, DiagonalGaussian, Policy


class AdaptablePolicy(Configurable, nn.Module):
    """An MLP with Xavier weights, and for continuous actions a spread that is the same in every state. All adapts.

    Args:
        hidden_sizes: Its widths.
        activation: Follows each hidden layer.
        initial_std: The spread at first, where actions reach from -1 to 1.
        output_scale: Multiplies the network's output. The authors' cheetahs and ProMP's point have 0.1.
    """

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (64, 64),
        *,
        activation: Literal["relu", "tanh"] = "relu",
        initial_std: float = 1.0,
        output_scale: float = 1.0,
    ) -> None:
        super().__init__()
        check_widths(hidden_sizes)
        require_choice("activation", activation, ("relu", "tanh"))
        require_range(1e-9, initial_std=initial_std, output_scale=output_scale)
        self.hidden_sizes, self.activation = hidden_sizes, activation
        self.initial_std, self.output_scale = initial_std, output_scale

    def build(self, spec: Spec) -> None:
        self.observation_encoder = build_observation_encoder(spec)
        self.head, self.choices = build_action_head(spec, GaussianHead(self.initial_std)), spec.action_choices
        if not isinstance(self.head(torch.zeros(self.head.input_size)), Categorical | DiagonalGaussian):
            raise InputError(
                f"MAML and ProMP need a policy's KL divergence, which {type(self.head).__name__} lacks. "
                "Give a GaussianHead or a CategoricalHead, or leave action_head out."
            )
        sizes = [self.observation_encoder.size, *self.hidden_sizes, self.head.input_size]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        for name, parameter in self.layers.named_parameters():
            (nn.init.xavier_uniform_ if name.endswith("weight") else nn.init.zeros_)(parameter)

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """(..., S) -> (..., A) each: the mean and log σ, or the logits twice. `vmap` can hand on only tensors."""
        *inner, last = self.layers
        hidden = self.observation_encoder(observation[None])[0]  # Under `vmap` it may have no batch axis.
        for layer in inner:
            hidden = getattr(torch, self.activation)(layer(hidden))
        policy = self.head(self.output_scale * last(hidden))
        if self.choices:
            return policy.logits, policy.logits
        return policy.mean, policy.log_std.expand_as(policy.mean)

    def weights(self) -> Tensor:
        """(W,): all its parameters, as one vector that gradients pass through."""
        return torch.cat([parameter.flatten() for parameter in self.parameters()])

    def _outputs(self, weights: Tensor, observation: Tensor) -> tuple[Tensor, Tensor]:
        own = dict(self.named_parameters())
        parts = weights.split([parameter.numel() for parameter in own.values()])
        given = {name: part.view(own[name].shape) for name, part in zip(own, parts, strict=True)}
        return functional_call(self, given, observation)

    def _distribution(self, first: Tensor, second: Tensor) -> Policy:
        return Categorical(first, self.choices) if self.choices else ClippedGaussian(first, second)

    def with_weights(self, weights: Tensor, observation: Tensor) -> Policy:
        """(W,) and (..., S) -> (...) policies."""
        return self._distribution(*self._outputs(weights, observation))

    def in_tasks(self, weights: Tensor, observation: Tensor, *, flatten: bool = False) -> Policy:
        """(M, W) and (M, ..., S) -> (M, ...) policies, or with `flatten` all along one axis."""
        outputs = torch.vmap(self._outputs)(weights, observation)
        return self._distribution(*(part.flatten(end_dim=-2) if flatten else part for part in outputs))
