"""What FOCAL, CSRO and UNICORN share: a deterministic encoder learns from losses of its own, and a learner, given z
without its gradient, learns to act from the same logs.

Shapes: M tasks of a batch, Z latent size.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.distributed import gather
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.needs import Logs
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Descend, Learner, Metrics, Trainable, starting_at
from lit_metarl.methods.context import ContextMethod, Inference
from lit_metarl.nn.encoders import ContextEncoder
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.observations import ObservationEncoder


class Step(NamedTuple):
    """What a loss may do in an update, and must not on held-out data."""

    descend: Descend
    #: Joins all ranks' shares, for a loss that compares them.
    gather: Callable[[Tensor], Tensor]


HELD_OUT = Step(lambda names, loss: None, lambda local: local)


class OfflineMethod(ContextMethod):
    """The base of FOCAL, CSRO and UNICORN. A subclass writes `task_losses`, and says what they train.

    Args:
        encoder: Turns a context into z.
        learner: The policy and its critics.
        encoder_learning_rate: For the encoder, and whatever its losses train beside it.
        encoder_updates: Let that rate decay over this many updates, and then freeze those networks, so that z
            stops moving under the policy.
        pretraining_updates: So many updates at the start leave the learner out. Its rates decay from there.
        sparse_context: Show the encoder the sparse reward, as it is by default in a sparse family. The dense one gives
            the task away, so False is a privilege. Critics learn from the dense one.
        next_observation_in_context: Needed when tasks differ in their dynamics.
        inference: Infer z as each `episode` begins, or after every `step`. The latter adapts within the first episode,
            and also trains on contexts that are only the first few steps of one.
        probing_steps: Until its context has so many rows, push one entry of the action after another.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    #: The weight of each of the `task_losses` in the encoder's loss. The others are only logged.
    loss_weights: dict[str, float]

    def __init__(
        self,
        encoder: ContextEncoder,
        learner: Learner,
        *,
        encoder_learning_rate: float = 3e-4,
        encoder_updates: int | None = None,
        pretraining_updates: int = 0,
        sparse_context: bool | None = None,
        next_observation_in_context: bool = False,
        inference: Inference = "episode",
        probing_steps: int = 0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        context = sparse_context, next_observation_in_context, inference, probing_steps
        super().__init__(encoder, learner, *context, observation_encoder, action_head)
        require_range(0, encoder_learning_rate=encoder_learning_rate, encoder_updates=encoder_updates)
        require_range(
            0, math.inf if encoder_updates is None else encoder_updates, pretraining_updates=pretraining_updates
        )
        if encoder.probabilistic:
            raise InputError(
                f"{type(self).__name__}'s encoder must be deterministic. Use a MeanEncoder or an AttentionEncoder."
            )
        self.encoder_learning_rate, self.encoder_updates = encoder_learning_rate, encoder_updates
        self.pretraining_updates = pretraining_updates
        if self.infers_each_step and encoder_updates is not None:
            # Given a vague z, a learner reads the task off the logged state. Its own states would then mislead it.
            self.needs = Logs(extra_batches=learner.extra_batches, short_contexts_until=encoder_updates)

    @abstractmethod
    def trained_with_encoder(self) -> list[nn.Module]: ...

    @abstractmethod
    def task_losses(self, batch: TensorDict, stream: Stream, step: Step) -> tuple[Tensor, Metrics]:
        """The (M, Z) latents of the batch's contexts, and scalar losses by name."""

    def trainables(self) -> dict[str, Trainable]:
        networks = nn.ModuleList([self.encoder, *self.trained_with_encoder()])
        encoder = Trainable(networks, self.encoder_learning_rate, self.encoder_updates)
        return {"encoder": encoder} | starting_at(self.policy_start, self.learner.trainables())

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        if self.encoder_updates is None or self.updates < self.encoder_updates:
            latent, losses = self.task_losses(batch, stream, Step(self.descend, gather))
            weighted = [weight * losses[name] for name, weight in self.loss_weights.items()]
            self.descend("encoder", torch.stack(weighted).sum())
        else:
            with torch.no_grad():
                latent, losses = self.posterior(batch["context"]).mean, {}
        latents = gather(latent.detach())
        metrics = {"latent/magnitude": latents.abs(), "latent/spread": latents.std(dim=0)}
        metrics |= {f"loss/{name}": loss for name, loss in losses.items()}
        if self.updates < self.policy_start:
            return metrics
        return metrics | self.learner.update(self.scale.batch(batch), latent.detach(), stream, self.descend)

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        latent, losses = self.task_losses(batch, stream, HELD_OUT)
        return losses | self.learner.held_out_losses(self.scale.batch(batch)["transitions"], latent, stream)
