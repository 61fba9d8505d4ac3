"""Offline learners that infer nothing. They bound from above and below what an offline method can earn with its own."""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Memoryless, Spec
from lit_metarl.core.errors import InputError
from lit_metarl.core.needs import Logs
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics, Trainable
from lit_metarl.learners.iql import IQL
from lit_metarl.methods.base import Method
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import DatasetScale
from lit_metarl.nn.observations import ObservationEncoder


class _Baseline(Memoryless, Method):
    def __init__(
        self,
        *,
        learner: Learner | None = None,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        self.learner = self.settings["learner"] = learner or IQL()
        self.needs = Logs(extra_batches=self.learner.extra_batches)

    def build(self, spec: Spec) -> None:
        if self.privilege and not spec.task_size:
            raise InputError("An oracle is told each folder's task, and these are unknown. Set data.family.")
        self.scale = DatasetScale(spec, self.learner.discount)
        self.latent_size = spec.task_size if self.privilege else 0
        self.learner.build(spec, self.latent_size)

    def trainables(self) -> dict[str, Trainable]:
        return self.learner.trainables()

    def _latent(self, batch: TensorDict) -> Tensor:
        return batch["task_parameters"] if self.privilege else self.prior(len(batch))["latent"]

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        return self.learner.update(self.scale.batch(batch), self._latent(batch), stream, self.descend)

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        return self.learner.held_out_losses(self.scale.batch(batch)["transitions"], self._latent(batch), stream)

    def prior(self, count: int) -> Belief:
        latent = torch.zeros(count, self.latent_size, dtype=self.dtype, device=self.device)
        return TensorDict({"latent": latent}, batch_size=[count])

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        action = self.learner.act(self.scale(observation), belief["latent"], greedy=greedy, stream=stream)
        return TensorDict({"action": action, "latent": belief["latent"]}, batch_size=[len(action)])


class OfflineBlind(_Baseline):
    """Learns one policy from all tasks' logs, and sees the observation alone.

    Args:
        learner: The policy and its critics. By default `IQL()`.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """


class OfflineOracle(_Baseline):
    """An oracle: it is told the true task in place of z, in training and in testing.

    Args:
        learner: The policy and its critics. By default `IQL()`.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    privilege = "task"
