"""What PPO and A2C share: reward scaling, advantages and the loss that joins policy, value and entropy.

Shapes: N environments, R steps of a rollout, K trials per environment, T steps per trial, L latent size.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.distributed import average
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.needs import Experience
from lit_metarl.core.random import Stream
from lit_metarl.core.schedules import decayed
from lit_metarl.core.settings import Configurable
from lit_metarl.learners.advantages import TimeLimit, advantages, discounted_sums
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.normalisers import RunningMoments

#: From the (n,) indices of some environments and (n, r) of their steps, to the (n, r, L) latents there.
Latents = Callable[[Tensor, TensorDict], Tensor]
_REWARD_BOUND = 10


def at_steps(per_trial: Tensor, steps: TensorDict) -> Tensor:
    """(N, K, T, any) -> (N, R, any): the entry at each step's `trial` and `position`."""
    places = steps["trial"] * per_trial.shape[2] + steps["position"]
    return per_trial.flatten(1, 2).gather(1, places[..., None].expand(-1, -1, per_trial.shape[-1]))


def centred_rewards(rollout: TensorDict, horizon: int) -> Tensor:
    """(N, R). Steps that terminate do not count towards the mean, since they often pay a prize or a penalty."""
    reward, ended = rollout["reward"], rollout["terminated"] | rollout["truncated"]
    usual = (~rollout["terminated"]).to(reward)
    total, count = average([(reward * usual).sum(), usual.sum()])
    return reward - total / count.clamp(min=1e-6) * (horizon - rollout["step"]).where(ended, 1)


class PolicyGradient(Configurable, nn.Module, ABC):
    """Trains an `ActorCritic` on a rollout, and perhaps the encoder that feeds it.

    Args:
        learning_rate: For the policy and critic.
        encoder_learning_rate: For an encoder that the RL loss reaches. By default the same.
        decay_updates: Let both rates and the entropy weight fall linearly over this many updates, to 2%.
        discount: Per step.
        gae_lambda: 0 trusts the critic after one step, and 1 never.
        entropy_weight: Reward for a spread policy.
        value_weight: Multiplies the critic's loss.
        max_gradient_norm: Bound on the gradient of policy and critic together.
        encoder_max_gradient_norm: Bound on the encoder's gradient.
        scale_rewards: Divide rewards by the running spread of the discounted return, and clip them to ±10.
        centre_rewards: Take the rollout's mean reward off every step, and at an early end off the steps that were left.
            That moves every trial's return by the same amount, so it matters when an episode ends, however near the
            discount looks. It needs the `terminal` time limit.
        time_limit: What follows a trial that runs out of time: the critic's estimate (`bootstrap`) or
            nothing (`terminal`). `mask` ignores every step that hits a time limit, as VariBAD's code does.
    """

    #: That of the policy and critic. An encoder always has Adam, as in the code of VariBAD and of LDM.
    optimiser: ClassVar[Callable[[list[nn.Parameter]], torch.optim.Optimizer]]

    def __init__(
        self,
        *,
        learning_rate: float = 7e-4,
        encoder_learning_rate: float | None = None,
        decay_updates: int | None = None,
        discount: float = 0.97,
        gae_lambda: float = 0.9,
        entropy_weight: float = 0.01,
        value_weight: float = 0.5,
        max_gradient_norm: float | None = 0.5,
        encoder_max_gradient_norm: float | None = 0.5,
        scale_rewards: bool = True,
        centre_rewards: bool = False,
        time_limit: TimeLimit = "bootstrap",
    ) -> None:
        super().__init__()
        require_range(0, learning_rate=learning_rate, encoder_learning_rate=encoder_learning_rate)
        require_range(0, entropy_weight=entropy_weight, value_weight=value_weight)
        require_range(1e-9, max_gradient_norm=max_gradient_norm, encoder_max_gradient_norm=encoder_max_gradient_norm)
        require_range(0, 1, discount=discount, gae_lambda=gae_lambda)
        require_range(1, decay_updates=decay_updates)
        require_choice("time_limit", time_limit, ("bootstrap", "terminal", "mask"))
        if centre_rewards and time_limit != "terminal":
            raise InputError("centre_rewards counts the steps up to a trial's end. Set time_limit to terminal.")
        self.centre_rewards = centre_rewards
        self.learning_rate, self.decay_updates = learning_rate, decay_updates
        self.encoder_learning_rate = learning_rate if encoder_learning_rate is None else encoder_learning_rate
        self.discount, self.gae_lambda, self.time_limit = discount, gae_lambda, time_limit
        self.entropy_weight, self.value_weight = entropy_weight, value_weight
        self.max_gradient_norm, self.encoder_max_gradient_norm = max_gradient_norm, encoder_max_gradient_norm
        self.returns = RunningMoments(1) if scale_rewards else None

    def trainables(self, policy: ActorCritic, encoder: nn.Module | None) -> dict[str, Trainable]:
        decay = self.decay_updates
        own = {"policy": Trainable(policy, self.learning_rate, decay, self.max_gradient_norm, type(self).optimiser)}
        if encoder is None:
            return own
        return own | {"encoder": Trainable(encoder, self.encoder_learning_rate, decay, self.encoder_max_gradient_norm)}

    def check_rollouts(self, environments: int, steps: int) -> None:
        """Refuse rollouts of (environments, steps) on each rank that it cannot learn from."""

    @abstractmethod
    def minibatches(
        self, policy: ActorCritic, steps: TensorDict, stream: Stream
    ) -> Iterator[tuple[Tensor, TensorDict]]:
        """For each gradient step, the (n,) indices of some environments and (n, r) of their steps."""

    @abstractmethod
    def losses(self, steps: TensorDict, log_prob: Tensor, value: Tensor) -> Metrics:
        """The scalar `loss/policy` and `loss/value`, and whatever else is worth logging."""

    def update(
        self,
        policy: ActorCritic,
        experience: Experience,
        latents: Latents,
        update: int,
        stream: Stream,
        descend: Callable[[Tensor], None],
    ) -> Metrics:
        """Learn from the rollout, whose latents are as the policy saw them. Metrics are means over minibatches."""
        steps = self.targets(policy, experience)
        policy.update_moments(steps)
        entropy_weight, records = self.entropy_weight * decayed(update, self.decay_updates), []
        for environments, part in self.minibatches(policy, steps, stream):
            features = policy.features(part["observation"], latents(environments, part))
            log_prob, entropy = policy.log_prob_and_entropy(features, part["choice"])
            losses = self.losses(part, log_prob, policy.value(features, part))
            losses["policy/entropy"] = entropy.mean()
            descend(
                losses["loss/policy"]
                + self.value_weight * losses["loss/value"]
                - entropy_weight * losses["policy/entropy"]
            )
            records.append(losses)
        metrics = {name: torch.stack([record[name].detach() for record in records]) for name in records[0]}
        return metrics | {"policy/value": steps["value"]}

    @torch.no_grad()
    def targets(self, policy: ActorCritic, experience: Experience) -> TensorDict:
        """The (N, R) steps that minibatches are cut from, with their `value`, `advantage` and `target`."""
        rollout, following = experience.rollout, experience.following

        def value_at(steps: TensorDict, prefix: str = "") -> Tensor:
            return policy.value(policy.features(steps[f"{prefix}observation"], steps[f"{prefix}latent"]), steps)

        value = value_at(rollout)
        next_value = torch.cat([value[:, 1:], value_at(following)[:, None]], dim=1)
        if self.time_limit == "bootstrap":  # The next row belongs to another trial.
            next_value = value_at(rollout, "next_").where(rollout["trial_over"], next_value)
        advantage = advantages(
            rollout.copy().set("reward", self._scaled_rewards(experience, policy.spec.horizon)),
            value,
            next_value,
            discount=self.discount,
            gae_lambda=self.gae_lambda,
            time_limit=self.time_limit,
        )
        kept = rollout.select("observation", "latent", "noise", "choice", "trial", "position", "step", "episode")
        return kept.update({"value": value, "advantage": advantage, "target": value + advantage})

    def _scaled_rewards(self, experience: Experience, horizon: int) -> Tensor:
        rollout = experience.rollout
        reward = centred_rewards(rollout, horizon) if self.centre_rewards else rollout["reward"]
        if self.returns is None:
            return reward
        if self.centre_rewards:
            sums = discounted_sums(reward, self.discount, rollout["trial_over"])[..., None]
        else:  # Each step's discounted sum of the rewards before it in its trial.
            so_far = discounted_sums(experience.trials["reward"].flip(-1), self.discount).flip(-1)
            sums = at_steps(so_far[..., None], rollout)
        self.returns.update(sums, ~rollout["imagined"] if "imagined" in rollout else None)
        return (reward * self.returns.scale).clamp(-_REWARD_BOUND, _REWARD_BOUND)
