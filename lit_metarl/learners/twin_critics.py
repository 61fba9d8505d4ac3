"""What SAC, AWAC, IQL and TD3+BC share: an actor, and two critics with targets.

Unless a subclass says otherwise, the actor is a tanh-Gaussian and the critics' loss is

    (Q_i(s, a) - κr - γ(1 - terminated)(min Q̄(s', ã') - α log π(ã' | s')))²

With discrete actions the actor is categorical, and a critic gives the value of every option. What is a sample ã
above is then the exact mean over the policy, as in discrete SAC (Christodoulou, 2019). An action of several choices
is worth the mean of their values (Seyde et al., 2023).

All networks share one observation encoder, and only the critics' loss trains it (Yarats et al., 2021). The losses
take rows that it has `encoded`.

Shapes: M tasks of a batch, B rows per task, S observation size, A action size, Z latent size.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics, Trainable
from lit_metarl.nn.ensemble import Ensemble
from lit_metarl.nn.heads import ActionHead, TanhGaussianHead, build_action_head
from lit_metarl.nn.mlp import check_widths
from lit_metarl.nn.observations import build_observation_encoder, encoded
from lit_metarl.nn.policies import Policy, value_of_choices


class Inputs(NamedTuple):
    """What the networks get besides the action: (M, B, any) features, and the (M,) members whose turn it is."""

    features: Tensor
    members: Tensor | None


class TwinCritics(Learner):
    """A subclass writes the actor's loss and the update."""

    discount: float

    def __init__(
        self,
        hidden_sizes: Sequence[int],
        learning_rate: float,
        decay_updates: int | None,
        discount: float,
        reward_scale: float,
        target_rate: float,
    ) -> None:
        super().__init__()
        check_widths(hidden_sizes)
        require_range(0, learning_rate=learning_rate, reward_scale=reward_scale)
        require_range(0, 1, discount=discount, target_rate=target_rate)
        require_range(1, decay_updates=decay_updates)
        self.hidden_sizes, self.learning_rate, self.decay_updates = hidden_sizes, learning_rate, decay_updates
        self.discount, self.reward_scale, self.target_rate = discount, reward_scale, target_rate

    # Networks

    def build(self, spec: Spec, latent_size: int, members: int = 1) -> None:
        """Several `members` learn apart, side by side. A latent is then the (M, 1) index of one, and no input."""
        self._apart = members > 1
        self.observation_encoder, self.head = (
            build_observation_encoder(spec),
            build_action_head(spec, self._continuous_head()),
        )
        features = self.observation_encoder.size + (0 if self._apart else latent_size)
        self.choices, size = spec.action_choices, spec.action_size
        self.actor = Ensemble([features, *self.hidden_sizes, self.head.input_size], members)
        critic = [features, *self.hidden_sizes, size] if self.choices else [features + size, *self.hidden_sizes, 1]
        self.critics = Ensemble(critic, members, copies=2)
        self.target_critics = deepcopy(self.critics).requires_grad_(False)

    def _continuous_head(self) -> ActionHead:
        return TanhGaussianHead()

    def _trainable(self, *networks: nn.Module) -> Trainable:
        return Trainable(nn.ModuleList(networks), self.learning_rate, self.decay_updates)

    def trainables(self) -> dict[str, Trainable]:
        return {
            "actor": self._trainable(self.actor, self.head),
            "critics": self._trainable(self.critics, self.observation_encoder),
        }

    def _inputs(self, observation: Tensor, latent: Tensor) -> Inputs:
        """From (M, B, any) encoded observations and (M, Z) latents."""
        if self._apart:
            return Inputs(observation, latent[:, 0].long())
        return Inputs(torch.cat([observation, latent[:, None].expand(*observation.shape[:2], -1)], dim=-1), None)

    def _policy(self, inputs: Inputs) -> Policy:
        return self.head(self.actor(*inputs)[0])

    def _values(self, critics: Ensemble, inputs: Inputs, action: Tensor, **which: Any) -> Tensor:
        """(2, M, B). The options are those of `Ensemble`."""
        if self.choices:
            return value_of_choices(critics(*inputs, **which), action, self.choices)
        return critics(torch.cat([inputs.features, action], dim=-1), inputs.members, **which).squeeze(-1)

    def _temperature(self, inputs: Inputs) -> Tensor | float:
        """α."""
        return 0

    def act(self, observation: Tensor, latent: Tensor, *, greedy: bool, stream: Stream) -> Tensor:
        policy = self._policy(self._inputs(self.observation_encoder(observation)[:, None], latent))
        return (policy.greedy() if greedy else policy.sample(stream))[:, 0].clamp(-1, 1)

    # Learning

    def _next_value(self, following: Inputs, stream: Stream) -> Tensor:
        """(M, B): the value of what follows each row."""
        action, log_prob = self._policy(following).rsample(stream)
        return (
            self._values(self.target_critics, following, action).amin(dim=0) - self._temperature(following) * log_prob
        )

    def critic_loss(self, rows: TensorDict, latent: Tensor, stream: Stream) -> Tensor:
        current, following = (self._inputs(rows[key], latent) for key in ("observation", "next_observation"))
        with torch.no_grad():
            next_value = self._next_value(following, stream)
            target = self.reward_scale * rows["reward"] + self.discount * next_value.where(~rows["terminated"], 0)
        return 2 * mse_loss(self._values(self.critics, current, rows["action"]), target.expand(2, -1, -1))

    def held_out_losses(self, transitions: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        rows = encoded(self.observation_encoder, transitions)
        action = self._policy(self._inputs(rows["observation"], latent)).greedy()
        return {"critics": self.critic_loss(rows, latent, stream), "action_error": mse_loss(action, rows["action"])}

    @torch.no_grad()
    def _move_targets(self) -> None:
        torch._foreach_lerp_([*self.target_critics.parameters()], [*self.critics.parameters()], self.target_rate)
