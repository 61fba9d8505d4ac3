"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and a learned temperature α.
The critics are in `twin_critics.py`.

    actor:        α log π(ã | s) - min Q(s, ã)
    temperature:  log α × (-log π(ã | s) - target entropy)

Shapes: M tasks of a batch, B rows per task.
"""

import math
from collections.abc import Sequence

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Descend, Metrics, Trainable
from lit_metarl.learners.twin_critics import Inputs, TwinCritics
from lit_metarl.nn.observations import encoded


class SoftActorCritic(TwinCritics):
    """Soft actor-critic. The defaults are its authors'.

    Args:
        hidden_sizes: Widths of the hidden layers of every network.
        learning_rate: For the actor, the critics and the temperature.
        decay_updates: Let it fall linearly to 2% over this many updates.
        discount: γ.
        reward_scale: κ, which multiplies rewards.
        target_rate: Share of the critics that enters their targets at each update.
        temperature: α at first.
        target_entropy: The entropy per entry of the action at which α is at rest. None keeps α fixed. A uniform
            policy with that entropy covers some share of [-1, 1]. A discrete policy aims at the entropy of
            spreading over one option and that share of the others.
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
        target_entropy: float | None = -1.0,
    ) -> None:
        super().__init__(hidden_sizes, learning_rate, decay_updates, discount, reward_scale, target_rate)
        require_range(1e-9, temperature=temperature)
        # No policy on [-1, 1] has more than the uniform one's log 2.
        require_range(-8, 0.69, target_entropy=target_entropy)
        self.first_temperature, self.target_entropy = temperature, target_entropy

    # Networks

    def build(self, spec: Spec, latent_size: int, members: int = 1) -> None:
        super().build(spec, latent_size, members)
        self.log_temperature = nn.ParameterList([torch.full((members, 1), math.log(self.first_temperature))])

    def trainables(self) -> dict[str, Trainable]:
        return super().trainables() | {"temperature": self._trainable(self.log_temperature)}

    def _log_temperature(self, inputs: Inputs) -> Tensor:
        """(M, 1), or (1, 1) for all."""
        return self.log_temperature[0] if inputs.members is None else self.log_temperature[0][inputs.members]

    def _temperature(self, inputs: Inputs) -> Tensor:
        return self._log_temperature(inputs).exp()

    def _wanted_entropy(self, per_entry: float, action_size: int) -> float:
        if not self.choices:
            return per_entry * action_size
        return sum(math.log(1 + (options - 1) * math.exp(per_entry) / 2) for options in self.choices)

    # Losses

    def policy_losses(self, rows: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        current = self._inputs(rows["observation"], latent)
        action, log_prob = self._policy(current).rsample(stream)
        q = torch.minimum(*self._values(self.critics, current, action, frozen=True))
        log_temperature, entropy = self._log_temperature(current), -log_prob.detach()
        temperature = log_temperature.detach().exp()
        excess = (
            0 if self.target_entropy is None else entropy - self._wanted_entropy(self.target_entropy, action.shape[-1])
        )
        return {
            "loss/actor": (temperature * log_prob - q).mean(),
            "loss/temperature": (log_temperature * excess).mean(),
            "value/q": q,
            "policy/entropy": entropy,
            "policy/temperature": temperature,
        }

    # The update

    def update(self, batch: TensorDict, latent: Tensor, stream: Stream, descend: Descend) -> Metrics:
        rows = encoded(self.observation_encoder, batch["transitions"])
        critic_loss = self.critic_loss(rows, latent, stream)
        descend("critics", critic_loss)
        metrics = self.policy_losses(rows, latent.detach(), stream)
        descend(("actor", "temperature"), metrics["loss/actor"] + metrics["loss/temperature"])
        self._move_targets()
        return metrics | {"loss/critics": critic_loss}

    def held_out_losses(self, transitions: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        losses = super().held_out_losses(transitions, latent, stream)
        rows = encoded(self.observation_encoder, transitions)
        return losses | {"actor": self.policy_losses(rows, latent, stream)["loss/actor"]}


def fixed_temperature() -> SoftActorCritic:
    """The learner of CORRO's, UNICORN's and BOReL's code."""
    return SoftActorCritic(temperature=0.2, target_entropy=None)
