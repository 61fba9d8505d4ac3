"""Policies that infer nothing. They bound from above and below what a meta-learner can earn."""

from abc import abstractmethod

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Spec, observe_all
from lit_metarl.core.errors import InputError
from lit_metarl.core.random import Stream
from lit_metarl.learners.policy_gradient import PolicyGradient
from lit_metarl.methods.on_policy.base import OnPolicyMethod
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.observations import ObservationEncoder


class _Baseline(OnPolicyMethod):
    def __init__(
        self,
        *,
        policy: ActorCritic | None = None,
        learner: PolicyGradient | None = None,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(policy, learner, observation_encoder, action_head)
        if self.privilege and self.policy.latent_embedding == 0:
            raise InputError("The policy's latent_embedding is 0, so it would be no oracle. Use TaskBlind for that.")

    @abstractmethod
    def _first_latent(self, spec: Spec) -> tuple[float, ...]: ...

    def build(self, spec: Spec) -> None:
        self.policy.build(spec, len(self._first_latent(spec)))

    def prior(self, count: int) -> Belief:
        assert self.spec is not None
        latent = torch.tensor(self._first_latent(self.spec), dtype=self.dtype, device=self.device)
        return TensorDict({"latent": latent.expand(count, -1)}, batch_size=[count])

    def condition(self, context: TensorDict) -> Belief:
        return observe_all(self.observe, self.prior(len(context)), context)

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return belief


class TaskBlind(_Baseline):
    """Sees the observation alone, and has no memory. Trained on one task, it is that task's expert.

    Args:
        policy: The actor and critic. By default `ActorCritic()`.
        learner: Trains them. By default `PPO()`.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def _first_latent(self, spec: Spec) -> tuple[float, ...]:
        return ()


class TaskOracle(_Baseline):
    """An oracle: it is told the true task, in training and in testing, and never has to explore.

    Args:
        policy: The actor and critic, whose latent is the task. By default `ActorCritic()`.
        learner: Trains them. By default `PPO()`.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    privilege = "task"

    def _first_latent(self, spec: Spec) -> tuple[float, ...]:
        return (0.0,) * spec.task_size


class BeliefOracle(_Baseline):
    """An oracle: it is given the exact posterior over a grid's goals, and has only to learn how to explore.

    Args:
        policy: The actor and critic, whose latent is the posterior. By default `ActorCritic()`.
        learner: Trains them. By default `PPO()`.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    privilege = "posterior"

    def _first_latent(self, spec: Spec) -> tuple[float, ...]:
        if spec.goal_prior is None:
            raise InputError(
                "BeliefOracle needs the exact posterior, which only grids have. Use a grid, or TaskOracle."
            )
        return spec.goal_prior

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        joint = belief["latent"] * transition["likelihood"].where(transition["mask"][:, None], 1)
        return TensorDict({"latent": joint / joint.sum(dim=-1, keepdim=True)}, batch_size=[len(joint)])

    def explain(self, trial: TensorDict, cells: Tensor | None, stream: Stream) -> dict[str, Tensor]:
        return {"goal": torch.cat([trial["latent"], self.condition(trial.unsqueeze(0))["latent"]])}
