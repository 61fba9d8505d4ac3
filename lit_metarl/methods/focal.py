"""FOCAL: fully offline meta-RL through distance metric learning (Li, Yang and Luo, ICLR 2021).

A deterministic encoder turns a task's logged transitions into a latent z. It learns from one loss alone,
which pulls contexts of the same task together and pushes tasks apart. A learner, given z without its
gradient, learns to act from the same logs.
"""

import torch
from tensordict import TensorDict
from torch import nn

from lit_metarl.learners.base import Learner, Metrics, Trainable
from lit_metarl.learners.brac import BRAC
from lit_metarl.methods.context import ContextMethod
from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import ContextEncoder, MeanEncoder
from lit_metarl.runtime.distributed import gather
from lit_metarl.runtime.errors import InputError, require_range
from lit_metarl.runtime.random import Stream


class FOCAL(ContextMethod):
    """FOCAL. The defaults are the authors'.

    Args:
        encoder: Turns a context into z. By default `MeanEncoder()`.
        encoder_loss: The encoder's only loss. By default `MetricLoss()`.
        learner: The policy and its critics. By default `BRAC()`.
        encoder_loss_weight: Multiplies that loss.
        encoder_learning_rate: For the encoder.
        encoder_updates: Let that rate decay over this many updates, then freeze the encoder, so that z
            stops moving under the policy.
        sparse_context: Show the encoder the sparse reward. Critics still learn from the dense one.
        next_observation_in_context: Needed when tasks differ in their dynamics.
    """

    def __init__(
        self,
        *,
        encoder: ContextEncoder | None = None,
        encoder_loss: EncoderLoss | None = None,
        learner: Learner | None = None,
        encoder_loss_weight: float = 10.0,
        encoder_learning_rate: float = 3e-4,
        encoder_updates: int | None = None,
        sparse_context: bool = False,
        next_observation_in_context: bool = False,
    ) -> None:
        super().__init__(encoder or MeanEncoder(), learner or BRAC(), sparse_context, next_observation_in_context)
        require_range(0, encoder_loss_weight=encoder_loss_weight, encoder_learning_rate=encoder_learning_rate)
        require_range(0, encoder_updates=encoder_updates)
        if self.encoder.probabilistic:
            raise InputError("FOCAL's encoder must be deterministic. Use a MeanEncoder or an AttentionEncoder.")
        self.encoder_loss = self.settings["encoder_loss"] = encoder_loss or MetricLoss()
        self.encoder_loss_weight, self.encoder_learning_rate = encoder_loss_weight, encoder_learning_rate
        self.encoder_updates = encoder_updates

    # Networks

    def trainables(self) -> dict[str, Trainable]:
        networks = nn.ModuleList([self.encoder, self.encoder_loss])
        encoder = Trainable(networks, self.encoder_learning_rate, self.encoder_updates)
        return {"encoder": encoder} | self.learner.trainables()

    # The update

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        learning = self.encoder_updates is None or self.updates < self.encoder_updates
        with torch.set_grad_enabled(learning):
            latent = self.posterior(batch["context"]).mean
        # The loss compares every pair of slots, wherever they are held.
        latents = gather(latent)
        metrics = {"latent/magnitude": latents.abs(), "latent/spread": latents.std(dim=0)}
        if learning:
            metrics["loss/encoder"] = self.encoder_loss(latents, gather(batch["task"]))
            self.descend("encoder", self.encoder_loss_weight * metrics["loss/encoder"])
        return metrics | self.learner.update(self.scale.batch(batch), latent.detach(), stream, self.descend)

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        latent = self.posterior(batch["context"]).mean
        losses = self.learner.held_out_losses(self.scale.batch(batch)["transitions"], latent, stream)
        return {"encoder": self.encoder_loss(latent, batch["task"])} | losses
