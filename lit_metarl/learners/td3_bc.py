"""TD3+BC (Fujimoto and Gu, NeurIPS 2021): TD3, whose actor is also pulled towards the logged actions.

    critics:  (Q_i(s, a) - κr - γ(1 - terminated) min Q̄(s', π̄(s') + clipped noise))²
    actor:    -λ Q_1(s, π(s)) + (π(s) - a)²,  with λ = α / mean |Q_1(s, π(s))|

Shapes: M tasks of a batch, B rows per task, Z latent size.
"""

from collections.abc import Sequence
from copy import deepcopy

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import mse_loss

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import average
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Descend, Metrics
from lit_metarl.learners.twin_critics import Inputs, TwinCritics
from lit_metarl.nn.heads import GaussianHead
from lit_metarl.nn.observations import encoded


class TD3BC(TwinCritics):
    """TD3 with behaviour cloning. The defaults are its authors'.

    Args:
        hidden_sizes: Widths of the hidden layers of every network.
        learning_rate: For the actor and the critics.
        decay_updates: Let it fall linearly to 2% over this many updates.
        discount: γ.
        reward_scale: κ, which multiplies rewards.
        target_rate: Share of the actor and the critics that enters their targets at each of the actor's steps.
        q_weight: α. At 0 the actor clones the data.
        target_noise: Standard deviation of the noise on the target's action.
        target_noise_bound: Where that noise is clipped.
        actor_interval: Updates per step of the actor.
        action_noise: Standard deviation of the noise on a sampled action. Training samples none.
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
        q_weight: float = 2.5,
        target_noise: float = 0.2,
        target_noise_bound: float = 0.5,
        actor_interval: int = 2,
        action_noise: float = 0.1,
    ) -> None:
        super().__init__(hidden_sizes, learning_rate, decay_updates, discount, reward_scale, target_rate)
        require_range(0, q_weight=q_weight, target_noise=target_noise, target_noise_bound=target_noise_bound)
        require_range(1, actor_interval=actor_interval)
        require_range(1e-9, action_noise=action_noise)
        self.q_weight, self.target_noise, self.target_noise_bound = q_weight, target_noise, target_noise_bound
        self.actor_interval, self.action_noise = actor_interval, action_noise

    # Networks

    def build(self, spec: Spec, latent_size: int, members: int = 1) -> None:
        if spec.discrete:
            raise InputError(
                "TD3BC follows the critic's gradient with respect to the action, so it needs continuous actions. "
                "For discrete ones, set model.learner to IQL."
            )
        super().build(spec, latent_size)
        self.target_actor = deepcopy(self.actor).requires_grad_(False)

    def _continuous_head(self) -> GaussianHead:
        return GaussianHead(self.action_noise, learn_std=False, squash_mean=True)

    def _next_value(self, following: Inputs, stream: Stream) -> Tensor:
        action = self.head(self.target_actor(*following)[0]).greedy()
        noise = (self.target_noise * stream.normal(action)).clamp(-self.target_noise_bound, self.target_noise_bound)
        return self._values(self.target_critics, following, (action + noise).clamp(-1, 1)).amin(dim=0)

    # Losses

    def actor_losses(self, rows: TensorDict, latent: Tensor) -> Metrics:
        current = self._inputs(rows["observation"], latent)
        action = self._policy(current).greedy()
        q = self._values(self.critics, current, action, frozen=True, copies=1)[0]
        (size,) = average([q.detach().abs().mean()])
        return {"loss/actor": mse_loss(action, rows["action"]) - self.q_weight / size * q.mean(), "value/q": q}

    # The update

    def update(self, batch: TensorDict, latent: Tensor, stream: Stream, descend: Descend) -> Metrics:
        rows = encoded(self.observation_encoder, batch["transitions"])
        metrics = {"loss/critics": self.critic_loss(rows, latent, stream)}
        descend("critics", metrics["loss/critics"])
        if (self.updates + 1) % self.actor_interval == 0:
            metrics |= self.actor_losses(rows, latent.detach())
            descend("actor", metrics["loss/actor"])
            self._move_targets()
        return metrics

    @torch.no_grad()
    def _move_targets(self) -> None:
        super()._move_targets()
        torch._foreach_lerp_([*self.target_actor.parameters()], [*self.actor.parameters()], self.target_rate)
