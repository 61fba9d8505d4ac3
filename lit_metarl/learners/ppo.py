"""Proximal policy optimisation (Schulman et al., 2017). Shapes: N environments, R steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import huber_loss

from lit_metarl.core.distributed import world_size
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics
from lit_metarl.learners.policy_gradient import PolicyGradient
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.normalisers import moments

# The clip leaves the loss of a bad action unbounded. At a rare input, its ratio could overflow.
_LARGEST_LOG_RATIO = 10


class PPO(PolicyGradient):
    """Several passes over a rollout with Adam, on standardised advantages. The defaults are VariBAD's.

    Args:
        epochs: Passes over each rollout.
        minibatches: Gradient steps per pass.
        minibatch_of: Some `steps` of every environment, or all steps of some `environments`. The latter
            spares an encoder that the RL loss trains from running over every trial for each minibatch.
        clip: How far a probability ratio may move from 1 before it stops paying.
        clip_value: Bound the value's move by the same amount.
    """

    optimiser = partial(torch.optim.Adam, fused=True)

    def __init__(
        self,
        *,
        epochs: int = 2,
        minibatches: int = 4,
        minibatch_of: Literal["steps", "environments"] = "steps",
        clip: float = 0.1,
        clip_value: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require_range(1, epochs=epochs, minibatches=minibatches)
        require_range(1e-6, clip=clip)
        require_choice("minibatch_of", minibatch_of, ("steps", "environments"))
        self.epochs, self.parts, self.minibatch_of = epochs, minibatches, minibatch_of
        self.clip, self.clip_value = clip, clip_value

    def check_rollouts(self, environments: int, steps: int) -> None:
        if self.minibatch_of == "steps" and steps < self.parts:
            raise InputError(f"rollout_steps is {steps}, too few for {self.parts} minibatches. Raise it.")
        if self.minibatch_of == "environments" and environments % self.parts:
            raise InputError(
                f"environments is {environments * world_size()}, which {self.parts} minibatches on {world_size()} "
                f"device(s) cannot share equally. Make it a multiple of {self.parts * world_size()}."
            )

    def minibatches(
        self, policy: ActorCritic, steps: TensorDict, stream: Stream
    ) -> Iterator[tuple[Tensor, TensorDict]]:
        with torch.no_grad():
            # Under the input moments that this rollout has just moved, so that the first ratios are 1.
            old, _ = policy.log_prob_and_entropy(
                policy.features(steps["observation"], steps["latent"]), steps["choice"]
            )
            _, mean, variance = moments(steps["advantage"].flatten())
            advantage = (steps["advantage"] - mean) / (variance.sqrt() + 1e-5)
        steps = steps.copy().update({"log_prob": old, "advantage": advantage})
        everyone = torch.arange(len(steps), device=old.device)
        # Either way, a minibatch is the same however the ranks share the environments.
        for _ in range(self.epochs):
            if self.minibatch_of == "steps":
                for chosen in stream.uniform(old).argsort(dim=1).tensor_split(self.parts, dim=1):
                    yield everyone, steps[everyone[:, None], chosen]
            else:
                order = stream.uniform(old[:, 0]).view(-1, self.parts).argsort(dim=1)
                for chosen in everyone.view(-1, self.parts).gather(1, order).unbind(dim=1):
                    yield chosen, steps[chosen]

    def losses(self, steps: TensorDict, log_prob: Tensor, value: Tensor) -> Metrics:
        ratio, advantage = (log_prob - steps["log_prob"]).clamp(max=_LARGEST_LOG_RATIO).exp(), steps["advantage"]
        clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
        error = huber_loss(value, steps["target"], reduction="none")
        if self.clip_value:
            held_back = steps["value"] + (value - steps["value"]).clamp(-self.clip, self.clip)
            error = error.maximum(huber_loss(held_back, steps["target"], reduction="none"))
        return {
            "loss/policy": -torch.minimum(ratio * advantage, clipped * advantage).mean(),
            "loss/value": error.mean() / 2,
            "policy/clipped": (ratio != clipped).to(ratio).mean(),
        }
