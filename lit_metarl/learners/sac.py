"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and a learned temperature α.

    critics:      (Q_i(s, a) - κr - γ(1 - terminated)(min Q̄(s', ã') - α log π(ã' | s')))²
    actor:        α log π(ã | s) - min Q(s, ã)
    temperature:  log α × (-log π(ã | s) - target entropy)

Shapes: M slots, B rows per slot, S observation size, A action size, Z latent size.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lit_metarl.agent import Spec
from lit_metarl.learners.base import Descend, Learner, Metrics, Trainable
from lit_metarl.nn.actors import TanhGaussian
from lit_metarl.nn.ensemble import Ensemble
from lit_metarl.nn.mlp import check_widths
from lit_metarl.runtime.errors import require_range
from lit_metarl.runtime.random import Stream

_LOG_STD_BOUNDS = (-10, 2)


class _Situation(NamedTuple):
    """What the networks get besides the action: (M, B, any) features, and the (M,) members whose turn it is."""

    features: Tensor
    members: Tensor | None


class SoftActorCritic(Learner):
    """Soft actor-critic. The defaults are its authors'.

    Args:
        hidden_sizes: Widths of the hidden layers of every network.
        learning_rate: For the actor, the critics and the temperature.
        decay_updates: Let it fall linearly to 2% over this many updates.
        discount: γ.
        reward_scale: κ, which multiplies rewards.
        target_rate: Share of the critics that enters their targets at each update.
        temperature: α at first.
        target_entropy: The entropy per entry of the action at which α is at rest.
    """

    def __init__(
        self,
        *,
        hidden_sizes: Sequence[int] = (256, 256),
        learning_rate: float = 3e-4,
        decay_updates: int | None = None,
        discount: float = 0.99,
        reward_scale: float = 1.0,
        target_rate: float = 0.005,
        temperature: float = 1.0,
        target_entropy: float = -1.0,
    ) -> None:
        super().__init__()
        check_widths(hidden_sizes)
        require_range(0, learning_rate=learning_rate, reward_scale=reward_scale)
        require_range(0, 1, discount=discount, target_rate=target_rate)
        require_range(1e-9, temperature=temperature)
        # No policy on [-1, 1] has more than the uniform one's log 2.
        require_range(-8, 0.69, target_entropy=target_entropy)
        require_range(1, decay_updates=decay_updates)
        self.hidden_sizes, self.learning_rate, self.decay_updates = hidden_sizes, learning_rate, decay_updates
        self.discount, self.reward_scale, self.target_rate = discount, reward_scale, target_rate
        self.first_temperature, self.target_entropy = temperature, target_entropy

    # Networks

    def build(self, spec: Spec, latent_size: int, members: int = 1) -> None:
        """Several `members` learn apart, side by side. A latent is then the (M, 1) index of one, and no input."""
        self._apart = members > 1
        inputs = spec.observation_size + (0 if self._apart else latent_size)
        self.actor = Ensemble([inputs, *self.hidden_sizes, 2 * spec.action_size], members)
        self.critics = Ensemble([inputs + spec.action_size, *self.hidden_sizes, 1], members, copies=2)
        self.target_critics = deepcopy(self.critics).requires_grad_(False)
        self.log_temperature = nn.ParameterList([torch.full((members, 1), math.log(self.first_temperature))])

    def trainables(self) -> dict[str, Trainable]:
        networks = {"actor": self.actor, "critics": self.critics, "temperature": self.log_temperature}
        return {name: Trainable(network, self.learning_rate, self.decay_updates) for name, network in networks.items()}

    def _situation(self, observation: Tensor, latent: Tensor) -> _Situation:
        """From (M, B, S) and (M, Z)."""
        if self._apart:
            return _Situation(observation, latent[:, 0].long())
        return _Situation(torch.cat([observation, latent[:, None].expand(*observation.shape[:2], -1)], dim=-1), None)

    def _policy(self, situation: _Situation) -> TanhGaussian:
        mean, log_std = self.actor(*situation)[0].chunk(2, dim=-1)
        return TanhGaussian(mean, log_std.clamp(*_LOG_STD_BOUNDS))

    def _propose(self, situation: _Situation, stream: Stream) -> tuple[Tensor, Tensor]:
        policy = self._policy(situation)
        return policy.sample(stream.normal(policy.mean))

    @staticmethod
    def _values(critics: Ensemble, situation: _Situation, action: Tensor, *, frozen: bool = False) -> Tensor:
        """(2, M, B)."""
        return critics(torch.cat([situation.features, action], dim=-1), situation.members, frozen=frozen).squeeze(-1)

    def _log_temperature(self, situation: _Situation) -> Tensor:
        """(M, 1), or (1, 1) for all."""
        return self.log_temperature[0] if situation.members is None else self.log_temperature[0][situation.members]

    def act(self, observation: Tensor, latent: Tensor, *, greedy: bool, stream: Stream) -> Tensor:
        situation = self._situation(observation[:, None], latent)
        return (self._policy(situation).greedy() if greedy else self._propose(situation, stream)[0])[:, 0]

    # Losses

    def critic_loss(self, rows: TensorDict, latent: Tensor, stream: Stream) -> Tensor:
        now, then = (self._situation(rows[key], latent) for key in ("observation", "next_observation"))
        with torch.no_grad():
            action, log_density = self._propose(then, stream)
            future = self._values(self.target_critics, then, action).amin(dim=0)
            future = future - self._log_temperature(then).exp() * log_density
            target = self.reward_scale * rows["reward"] + self.discount * future.where(~rows["terminated"], 0)
        return 2 * mse_loss(self._values(self.critics, now, rows["action"]), target.expand(2, -1, -1))

    def policy_losses(self, rows: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        now = self._situation(rows["observation"], latent)
        action, log_density = self._propose(now, stream)
        q = torch.minimum(*self._values(self.critics, now, action, frozen=True))
        log_temperature, entropy = self._log_temperature(now), -log_density.detach()
        temperature = log_temperature.detach().exp()
        return {
            "loss/actor": (temperature * log_density - q).mean(),
            "loss/temperature": (log_temperature * (entropy - self.target_entropy * action.shape[-1])).mean(),
            "value/q": q,
            "policy/entropy": entropy,
            "policy/temperature": temperature,
        }

    # The update

    def update(self, batch: TensorDict, latent: Tensor, stream: Stream, descend: Descend) -> Metrics:
        rows = batch["transitions"]
        critic_loss = self.critic_loss(rows, latent, stream)
        descend("critics", critic_loss)
        metrics = self.policy_losses(rows, latent, stream)
        descend(("actor", "temperature"), metrics["loss/actor"] + metrics["loss/temperature"])
        with torch.no_grad():
            torch._foreach_lerp_([*self.target_critics.parameters()], [*self.critics.parameters()], self.target_rate)
        return metrics | {"loss/critics": critic_loss}

    def held_out_losses(self, transitions: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        policy = self._policy(self._situation(transitions["observation"], latent))
        return {
            "critics": self.critic_loss(transitions, latent, stream),
            "actor": self.policy_losses(transitions, latent, stream)["loss/actor"],
            "action_error": mse_loss(policy.greedy(), transitions["action"]),
        }
