"""The advantage-weighted actor-critic (Nair et al., 2020), as SMAC has it. The critics are in `twin_critics.py`.

    actor:  -w log π(a | s) - ρ min Q(s, ã),  with w = n softmax((min Q(s, a) - min Q(s, ã)) / β) over all n rows

Shapes: M tasks of a batch, B rows per task, Z latent size.
"""

from collections.abc import Sequence

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.distributed import gather, own_share
from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Descend, Metrics
from lit_metarl.learners.twin_critics import TwinCritics
from lit_metarl.nn.observations import encoded


def advantage_weights(advantages: Tensor) -> Tensor:
    """(M, B) -> (M, B), with a mean of 1."""
    return advantages.flatten().softmax(dim=0).view_as(advantages) * advantages.numel()


class AWAC(TwinCritics):
    """The advantage-weighted actor-critic. The defaults are those of SMAC's authors.

    Args:
        hidden_sizes: Widths of the hidden layers of every network.
        learning_rate: For the actor and the critics.
        decay_updates: Let it fall linearly to 2% over this many updates.
        discount: γ.
        reward_scale: κ, which multiplies rewards.
        target_rate: Share of the critics that enters their targets at each update.
        advantage_scale: β. The larger it is, the nearer the actor comes to cloning the data.
        q_weight: ρ, the weight of the actor's own value.
    """

    def __init__(
        self,
        *,
        hidden_sizes: Sequence[int] = (300, 300, 300),
        learning_rate: float = 3e-4,
        decay_updates: int | None = None,
        discount: float = 0.99,
        reward_scale: float = 5.0,
        target_rate: float = 0.005,
        advantage_scale: float = 100.0,
        q_weight: float = 0.0,
    ) -> None:
        super().__init__(hidden_sizes, learning_rate, decay_updates, discount, reward_scale, target_rate)
        require_range(1e-9, advantage_scale=advantage_scale)
        require_range(0, q_weight=q_weight)
        self.advantage_scale, self.q_weight = advantage_scale, q_weight

    # Losses

    def _evaluate_actions(
        self, rows: TensorDict, latent: Tensor, stream: Stream, q_weight: float
    ) -> tuple[Tensor, ...]:
        """Each (M, B): the logged action's log density and advantage over β, and the value of the policy's own."""
        current = self._inputs(rows["observation"], latent)
        policy = self._policy(current)
        with torch.set_grad_enabled(q_weight > 0 and torch.is_grad_enabled()):
            q = torch.minimum(*self._values(self.critics, current, policy.rsample(stream)[0], frozen=True))
        with torch.no_grad():
            advantage = self._values(self.critics, current, rows["action"]).amin(dim=0) - q
        return policy.log_prob(rows["action"]), advantage / self.advantage_scale, q

    def actor_losses(self, rows: TensorDict, latent: Tensor, stream: Stream, q_weight: float) -> Metrics:
        log_prob, advantage, q = self._evaluate_actions(rows, latent, stream, q_weight)
        weights = advantage_weights(everyones := gather(advantage))[own_share(len(everyones))]
        return {"loss/actor": -(weights * log_prob + q_weight * q).mean(), "value/q": q}

    # The update

    def update(
        self, batch: TensorDict, latent: Tensor, stream: Stream, descend: Descend, q_weight: float | None = None
    ) -> Metrics:
        rows = encoded(self.observation_encoder, batch["transitions"])
        critic_loss = self.critic_loss(rows, latent, stream)
        descend("critics", critic_loss)
        metrics = self.actor_losses(rows, latent.detach(), stream, self.q_weight if q_weight is None else q_weight)
        descend("actor", metrics["loss/actor"])
        self._move_targets()
        return metrics | {"loss/critics": critic_loss}
