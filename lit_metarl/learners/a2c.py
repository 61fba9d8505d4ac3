"""Advantage actor-critic (Mnih et al., ICML 2016)."""

from collections.abc import Iterator
from functools import partial

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics
from lit_metarl.learners.policy_gradient import PolicyGradient
from lit_metarl.nn.actor_critic import ActorCritic


class A2C(PolicyGradient):
    """One RMSprop step on the whole rollout, with raw advantages. An encoder takes an Adam step."""

    optimiser = partial(torch.optim.RMSprop, alpha=0.99, eps=1e-5)

    def minibatches(
        self, policy: ActorCritic, steps: TensorDict, stream: Stream
    ) -> Iterator[tuple[Tensor, TensorDict]]:
        yield torch.arange(len(steps), device=steps["value"].device), steps

    def losses(self, steps: TensorDict, log_prob: Tensor, value: Tensor) -> Metrics:
        return {
            "loss/policy": -(log_prob * steps["advantage"]).mean(),
            "loss/value": (steps["target"] - value).square().mean(),
        }
