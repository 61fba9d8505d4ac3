"""Implicit Q-learning (Kostrikov, Nair and Levine, ICLR 2022). No action outside the data is ever evaluated.

    value:    |τ - [u < 0]| u²,  with u = min Q̄(s, a) - V(s)
    actor:    -min(exp(βu), 100) log π(a | s)
    critics:  (Q_i(s, a) - κr - γ(1 - terminated) V(s'))²

Shapes: M tasks of a batch, B rows per task, Z latent size.
"""

from collections.abc import Sequence

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Descend, Metrics, Trainable
from lit_metarl.learners.twin_critics import Inputs, TwinCritics
from lit_metarl.nn.ensemble import Ensemble
from lit_metarl.nn.heads import GaussianHead
from lit_metarl.nn.observations import encoded

_GREATEST_WEIGHT = 100
_LOG_STD_BOUNDS = (-5, 2)


class IQL(TwinCritics):
    """Implicit Q-learning. The defaults are its authors' for MuJoCo.

    Args:
        hidden_sizes: Widths of the hidden layers of every network.
        learning_rate: For every network.
        decay_updates: Let it fall linearly to 2% over this many updates.
        discount: γ.
        reward_scale: κ, which multiplies rewards.
        target_rate: Share of the critics that enters their targets at each update.
        expectile: τ. At 0.5 the value is the behaviour's, and towards 1 that of the best logged action.
        advantage_weight: β. At 0 the actor clones the data.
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
        expectile: float = 0.7,
        advantage_weight: float = 3.0,
    ) -> None:
        super().__init__(hidden_sizes, learning_rate, decay_updates, discount, reward_scale, target_rate)
        require_range(0, 1, expectile=expectile)
        require_range(0, advantage_weight=advantage_weight)
        self.expectile, self.advantage_weight = expectile, advantage_weight

    # Networks

    def build(self, spec: Spec, latent_size: int, members: int = 1) -> None:
        super().build(spec, latent_size)
        self.value = Ensemble([self.observation_encoder.size + latent_size, *self.hidden_sizes, 1], 1)

    def _continuous_head(self) -> GaussianHead:
        return GaussianHead(log_std_bounds=_LOG_STD_BOUNDS, squash_mean=True)

    def trainables(self) -> dict[str, Trainable]:
        return super().trainables() | {"value": self._trainable(self.value)}

    def _next_value(self, following: Inputs, stream: Stream) -> Tensor:
        return self.value(*following)[0, ..., 0]

    # Losses

    def policy_losses(self, rows: TensorDict, latent: Tensor) -> Metrics:
        current = self._inputs(rows["observation"], latent)
        with torch.no_grad():
            q = self._values(self.target_critics, current, rows["action"]).amin(dim=0)
        advantage = q - self.value(*current)[0, ..., 0]
        weights = (self.advantage_weight * advantage.detach()).exp().clamp(max=_GREATEST_WEIGHT)
        return {
            "loss/value": ((self.expectile - (advantage < 0).to(q)).abs() * advantage.square()).mean(),
            "loss/actor": -(weights * self._policy(current).log_prob(rows["action"])).mean(),
            "value/q": q,
            "policy/weight": weights,
        }

    def held_out_losses(self, transitions: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        value = self.policy_losses(encoded(self.observation_encoder, transitions), latent)["loss/value"]
        return super().held_out_losses(transitions, latent, stream) | {"value": value}

    # The update

    def update(self, batch: TensorDict, latent: Tensor, stream: Stream, descend: Descend) -> Metrics:
        rows = encoded(self.observation_encoder, batch["transitions"])
        metrics = self.policy_losses(rows, latent.detach())
        descend(("value", "actor"), metrics["loss/value"] + metrics["loss/actor"])
        critic_loss = self.critic_loss(rows, latent, stream)
        descend("critics", critic_loss)
        self._move_targets()
        return metrics | {"loss/critics": critic_loss}
