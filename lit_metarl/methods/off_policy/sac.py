"""Soft actor-critic in one task, or as an oracle in many. It is also the behaviour policy of `collect`.

Shapes: M tasks of a batch, K training tasks, P task parameters.
"""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Memoryless, Spec
from lit_metarl.core.batches import batch_of
from lit_metarl.core.errors import InputError
from lit_metarl.core.needs import Needs, Replay
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.learners.sac import SoftActorCritic
from lit_metarl.methods.base import Method
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import DatasetScale, RunningScale
from lit_metarl.nn.observations import ObservationEncoder


class SAC(Memoryless, Method):
    """SAC. With several tasks it is an oracle: it is told the true task, in training and in testing.

    Args:
        learner: The policy and its critics. By default `SoftActorCritic()`.
        per_task: Train networks of their own for each task, side by side. In a task that it has not trained
            on, those of the nearest one act. Otherwise one set of networks is conditioned on the task.
        standardise: Standardise observations by the running moments of the batches. All tasks share them.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    needs: Needs = Replay()
    privilege = "task"
    tasks: Tensor
    task_mean: Tensor
    task_scale: Tensor

    def __init__(
        self,
        *,
        learner: SoftActorCritic | None = None,
        per_task: bool = False,
        standardise: bool = True,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        self.learner = self.settings["learner"] = learner or SoftActorCritic()
        self.per_task, self.standardise = per_task, standardise

    def setup(self, stage: str) -> None:
        super().setup(stage)
        trainer: Any = self.trainer
        if self.per_task and (size := trainer.datamodule.tasks_per_batch) % len(self.tasks):
            raise InputError(
                f"tasks_per_batch is {size}, but with per_task each of the {len(self.tasks)} tasks needs its share "
                "of every batch. Leave it out."
            )

    # Networks

    def build(self, spec: Spec) -> None:
        tasks = torch.tensor(spec.train_tasks)
        spread, mean = torch.std_mean(tasks, dim=0, correction=0)
        self.register_buffer("task_mean", mean)
        self.register_buffer("task_scale", spread.reciprocal().where((tasks != tasks[0]).any(dim=0), 0))
        self.register_buffer("tasks", (tasks - mean) * self.task_scale)
        self.scale = (RunningScale if self.standardise else DatasetScale)(spec, self.learner.discount)
        self.learner.build(spec, spec.task_size, len(tasks) if self.per_task else 1)

    def trainables(self) -> dict[str, Trainable]:
        return self.learner.trainables()

    def _latent(self, tasks: Tensor) -> Tensor:
        """(M, P) -> those standardised, or the (M, 1) index of the nearest training task."""
        tasks = (tasks - self.task_mean) * self.task_scale
        if self.per_task and len(self.tasks) > 1:
            return (tasks[:, None] - self.tasks).square().sum(dim=-1).argmin(dim=1, keepdim=True)
        return tasks

    # The update

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        self.scale.update(batch["transitions", "observation"])
        return self.learner.update(
            self.scale.batch(batch), self._latent(batch["task_parameters"]), stream, self.descend
        )

    # Acting

    def prior(self, count: int) -> Belief:
        return batch_of({"latent": self.task_mean.expand(count, -1)}, (count,))

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        action = self.learner.act(self.scale(observation), self._latent(belief["latent"]), greedy=greedy, stream=stream)
        return TensorDict({"action": action, "latent": belief["latent"]}, batch_size=[len(action)])
