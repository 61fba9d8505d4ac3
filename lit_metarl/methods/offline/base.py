"""What FOCAL, CSRO and UNICORN share: a deterministic encoder learns from losses of its own, and a learner, given z
without its gradient, learns to act from the same logs.

Shapes: M slots, Z latent size.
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


class Step(NamedTuple):
    """What a loss may do in an update, and must not on held-out data."""

    descend: Descend
    #: Joins all ranks' slots, for a loss that compares them.
    gather: Callable[[Tensor], Tensor]


HELD_OUT = Step(lambda names, loss: None, lambda local: local)


class OfflineMethod(ContextMethod):
    """A subclass writes `task_losses`, and says what they train."""

    #: The weight of each of the `task_losses` in the encoder's loss. The others are only logged.
    loss_weights: dict[str, float]

    def __init__(
        self,
        encoder: ContextEncoder,
        learner: Learner,
        encoder_learning_rate: float,
        encoder_updates: int | None,
        pretraining_updates: int,
        sparse_context: bool | None,
        next_observation_in_context: bool,
        inference: Inference = "episode",
        probing_steps: int = 0,
    ) -> None:
        super().__init__(encoder, learner, sparse_context, next_observation_in_context, inference, probing_steps)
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
