"""The behaviour-regularised actor-critic (Wu, Tucker and Nachum, 2019), as FOCAL uses it.

It is soft actor-critic with a value network, plus a penalty αD on leaving the data. D estimates
KL(policy ‖ behaviour) through its dual form, so no behaviour policy is fitted.

It encodes observations as the learners of `twin_critics.py` do, and without the penalty it takes discrete actions too.

Shapes: M tasks of a batch, B rows per task, Z latent size. Inside an update the latent is repeated to (M, B, Z).
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Literal, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import mse_loss, softplus

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import average
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Descend, Learner, Metrics, Trainable
from lit_metarl.nn.heads import TanhGaussianHead, build_action_head
from lit_metarl.nn.mlp import MLP, Initialisation, check_layers
from lit_metarl.nn.observations import build_observation_encoder, encoded
from lit_metarl.nn.policies import Policy, TanhGaussian, value_of_choices

_DUAL_BOUND_WEIGHT = 5.0


class _Proposal(NamedTuple):
    """What the policy would do at the logged observations."""

    policy: Policy
    action: Tensor
    log_prob: Tensor


class BRAC(Learner):
    """Behaviour-regularised actor-critic. The defaults are those of FOCAL's authors.

    Args:
        mode: Where the penalty αD enters: nowhere (none), the policy's loss (policy), or the critics'
            target as well (value).
        hidden_sizes: Widths of the hidden layers of every network.
        initialisation: fan_out is the authors', fan_in is torch's.
        learning_rate: For the policy, the critics and the value network.
        decay_updates: Let the learning rates fall linearly to 2% over this many updates.
        discount: γ.
        reward_scale: κ, which multiplies rewards.
        temperature: Weight of the entropy bonus.
        target_rate: Share of the value network that enters its target at each update.
        output_penalty: Weight of the policy's squared mean and log σ, which keeps tanh from saturating.
        max_log_std: The policy's greatest log σ.
        cloning_weight: Weight of the squared gap between the policy's mean action and the logged one.
            For discrete actions it is the cross-entropy. The authors have no such term.
        alpha: The penalty's first weight.
        alpha_max: Its greatest weight.
        alpha_rate: Its change per update and unit of excess divergence. 0 keeps it fixed.
        target_divergence: The divergence at which α is at rest.
        dual_learning_rate: For the dual critic.
        dual_steps: Its steps per update, each on its own batch.
    """

    alpha: Tensor

    def __init__(
        self,
        *,
        mode: Literal["none", "policy", "value"] = "none",
        hidden_sizes: Sequence[int] = (256, 256, 256),
        initialisation: Initialisation = "fan_out",
        learning_rate: float = 3e-4,
        decay_updates: int | None = None,
        discount: float = 0.99,
        reward_scale: float = 5.0,
        temperature: float = 1.0,
        target_rate: float = 0.005,
        output_penalty: float = 1e-3,
        max_log_std: float = 0.0,
        cloning_weight: float = 0.0,
        alpha: float = 500.0,
        alpha_max: float = 2000.0,
        alpha_rate: float = 1.0,
        target_divergence: float = 0.05,
        dual_learning_rate: float = 1e-4,
        dual_steps: int = 3,
    ) -> None:
        super().__init__()
        require_choice("mode", mode, ("none", "policy", "value"))
        check_layers(hidden_sizes, initialisation)
        require_range(0, learning_rate=learning_rate, dual_learning_rate=dual_learning_rate)
        require_range(0, reward_scale=reward_scale, temperature=temperature, output_penalty=output_penalty)
        require_range(0, alpha_max=alpha_max, alpha_rate=alpha_rate, target_divergence=target_divergence)
        require_range(0, cloning_weight=cloning_weight)
        require_range(-20, 20, max_log_std=max_log_std)
        require_range(0, alpha_max, alpha=alpha)
        require_range(0, 1, discount=discount, target_rate=target_rate)
        require_range(1, decay_updates=decay_updates, dual_steps=dual_steps)
        self.mode, self.hidden_sizes, self.initialisation = mode, hidden_sizes, initialisation
        self.learning_rate, self.dual_learning_rate = learning_rate, dual_learning_rate
        self.decay_updates, self.target_rate = decay_updates, target_rate
        self.discount, self.reward_scale = discount, reward_scale
        self.temperature, self.output_penalty, self.cloning_weight = (temperature, output_penalty, cloning_weight)
        self.first_alpha, self.alpha_max, self.alpha_rate = alpha, alpha_max, alpha_rate
        self.target_divergence, self.max_log_std = target_divergence, max_log_std
        self.extra_batches = 0 if mode == "none" else dual_steps - 1

    # Networks

    def build(self, spec: Spec, latent_size: int) -> None:
        def network(input_size: int, output_size: int = 1, output_scale: float = 3e-3) -> MLP:
            return MLP(input_size + latent_size, self.hidden_sizes, output_size, self.initialisation, output_scale)

        self.choices = spec.action_choices
        if self.choices and self.mode != "none":
            raise InputError(
                "BRAC's penalty is estimated between two actions, so it needs continuous ones. "
                "For discrete actions, set model.learner to IQL, or its mode to none."
            )
        self.observation_encoder = build_observation_encoder(spec)
        self.head = build_action_head(spec, TanhGaussianHead((-20, self.max_log_std)))
        size, pair_size = self.observation_encoder.size, self.observation_encoder.size + spec.action_size
        self.actor = network(size, self.head.input_size, output_scale=1e-3)
        critic = (size, spec.action_size) if self.choices else (pair_size, 1)
        self.critics = nn.ModuleList(network(*critic) for _ in range(2))
        self.value = network(size)
        self.target_value = deepcopy(self.value).requires_grad_(False)
        if self.mode != "none":
            self.dual_critic = network(pair_size)
            self.register_buffer("alpha", torch.tensor(float(self.first_alpha)))

    def trainables(self) -> dict[str, Trainable]:
        networks = {
            "actor": nn.ModuleList([self.actor, self.head]),
            "critics": nn.ModuleList([self.critics, self.observation_encoder]),
            "value": self.value,
        }
        trainables = {name: Trainable(each, self.learning_rate, self.decay_updates) for name, each in networks.items()}
        if self.mode != "none":
            trainables["dual_critic"] = Trainable(self.dual_critic, self.dual_learning_rate, self.decay_updates)
        return trainables

    def act(self, observation: Tensor, latent: Tensor, *, greedy: bool, stream: Stream) -> Tensor:
        policy = self.head(self.actor(self.observation_encoder(observation), latent))
        return (policy.greedy() if greedy else policy.sample(stream)).clamp(-1, 1)

    def _propose(self, observation: Tensor, latent: Tensor, stream: Stream) -> _Proposal:
        policy = self.head(self.actor(observation, latent))
        draw = policy.rsample_floored if isinstance(policy, TanhGaussian) else policy.rsample
        return _Proposal(policy, *draw(stream))

    def _values(self, observation: Tensor, action: Tensor, latent: Tensor, *, frozen: bool = False) -> list[Tensor]:
        """Each critic's (M, B)."""
        if self.choices:
            outputs = (critic(observation, latent, frozen=frozen) for critic in self.critics)
            return [value_of_choices(values, action, self.choices) for values in outputs]
        return [critic(observation, action, latent, frozen=frozen).squeeze(-1) for critic in self.critics]

    def _lower_q(self, observation: Tensor, action: Tensor, latent: Tensor) -> Tensor:
        return torch.minimum(*self._values(observation, action, latent, frozen=True))

    # Losses

    def divergence(self, logged: TensorDict, proposed: Tensor, latent: Tensor, *, frozen: bool = True) -> Tensor:
        """(M, B): D = log f(c(s, ã)) - f(c(s, a)) + 1, with f the softplus."""
        own, behaviour = (
            softplus(self.dual_critic(logged["observation"], action, latent, frozen=frozen)).squeeze(-1)
            for action in (proposed, logged["action"])
        )
        return (own + 1e-8).log() - behaviour + 1

    def dual_loss(self, logged: TensorDict, proposed: Tensor, latent: Tensor, stream: Stream) -> Tensor:
        """Tighten D, while holding |c| to 1 between the proposed and the logged action.

        The authors call the second term a gradient penalty. It bounds the output, and α is tuned to that.
        """
        between = proposed.lerp(logged["action"], stream.uniform(proposed[..., :1]))
        excess = (self.dual_critic(logged["observation"], between, latent).abs() - 1).relu()
        divergence = self.divergence(logged, proposed, latent, frozen=False)
        return _DUAL_BOUND_WEIGHT * excess.square().mean() - divergence.mean()

    def critic_loss(self, logged: TensorDict, latent: Tensor, penalty: Tensor | float) -> Tensor:
        """Both critics against κr + γ(1 - terminated)(V̄(s') - αD), with αD in value mode only."""
        with torch.no_grad():
            next_value = self.target_value(logged["next_observation"], latent).squeeze(-1)
            if self.mode == "value":
                # As the authors do, the penalty at s is taken from the value of s'.
                next_value = next_value - penalty
            target = self.reward_scale * logged["reward"] + self.discount * ~logged["terminated"] * next_value
        first, second = self._values(logged["observation"], logged["action"], latent)
        return mse_loss(first, target) + mse_loss(second, target)

    def value_loss(self, logged: TensorDict, latent: Tensor, soft_q: Tensor) -> Tensor:
        return mse_loss(self.value(logged["observation"], latent).squeeze(-1), soft_q.detach())

    def actor_loss(self, logged: TensorDict, policy: Policy, soft_q: Tensor, penalty: Tensor | float) -> Tensor:
        if self.choices:
            return -(soft_q + self.cloning_weight * policy.log_prob(logged["action"])).mean()
        outputs = (
            policy.mean.square().mean() + policy.log_std.square().mean() if isinstance(policy, TanhGaussian) else 0
        )
        loss = (penalty - soft_q).mean() + self.output_penalty * outputs
        if self.cloning_weight:
            loss = loss + self.cloning_weight * mse_loss(policy.greedy(), logged["action"])
        return loss

    # The update

    def update(self, batch: TensorDict, latent: Tensor, stream: Stream, descend: Descend) -> Metrics:
        logged = encoded(self.observation_encoder, batch["transitions"])
        for_critics = latent[:, None].expand(*logged.batch_size, -1)
        latent = for_critics.detach()
        proposal = self._propose(logged["observation"], latent, stream)

        metrics: Metrics = {}
        penalty: Tensor | float = 0.0
        if self.mode != "none":
            metrics["loss/dual_critic"] = self._train_dual_critic(batch, logged, proposal, latent, stream, descend)
            divergence = self.divergence(logged, proposal.action, latent)
            penalty = self.alpha * divergence
            metrics |= {"policy/divergence": divergence, "policy/alpha": self.alpha.clone()}

        metrics["loss/critics"] = self.critic_loss(logged, for_critics, penalty)
        descend("critics", metrics["loss/critics"])

        q = self._lower_q(logged["observation"], proposal.action, latent)
        soft_q = q - self.temperature * proposal.log_prob
        metrics["loss/value"] = self.value_loss(logged, latent, soft_q)
        metrics["loss/actor"] = self.actor_loss(logged, proposal.policy, soft_q, penalty)
        # Neither loss reaches the other's network, so the ranks can average both gradients at once.
        descend(("value", "actor"), metrics["loss/value"] + metrics["loss/actor"])

        with torch.no_grad():
            torch._foreach_lerp_([*self.target_value.parameters()], [*self.value.parameters()], self.target_rate)
            if self.mode != "none":
                (excess,) = average([divergence.mean() - self.target_divergence])
                self.alpha.add_(self.alpha_rate * excess).clamp_(0, self.alpha_max)
        return metrics | {"value/q": q, "value/soft_q": soft_q, "policy/entropy": -proposal.log_prob}

    def _train_dual_critic(
        self,
        batch: TensorDict,
        first: TensorDict,
        proposal: _Proposal,
        latent: Tensor,
        stream: Stream,
        descend: Descend,
    ) -> Tensor:
        first_loss = self.dual_loss(first, proposal.action.detach(), latent, stream)
        descend("dual_critic", first_loss)
        for index in range(self.extra_batches):
            with torch.no_grad():
                logged = encoded(self.observation_encoder, batch["extra"][:, index])
                proposed = self._propose(logged["observation"], latent, stream).action
            descend("dual_critic", self.dual_loss(logged, proposed, latent, stream))
        return first_loss

    def held_out_losses(self, transitions: TensorDict, latent: Tensor, stream: Stream) -> Metrics:
        transitions = encoded(self.observation_encoder, transitions)
        latent = latent[:, None].expand(*transitions.batch_size, -1)
        proposal = self._propose(transitions["observation"], latent, stream)
        penalty = 0.0 if self.mode == "none" else self.alpha * self.divergence(transitions, proposal.action, latent)
        q = self._lower_q(transitions["observation"], proposal.action, latent)
        soft_q = q - self.temperature * proposal.log_prob
        return {
            "critics": self.critic_loss(transitions, latent, penalty),
            "value": self.value_loss(transitions, latent, soft_q),
            "actor": self.actor_loss(transitions, proposal.policy, soft_q, penalty),
            "action_error": mse_loss(proposal.policy.greedy(), transitions["action"]),
        }
