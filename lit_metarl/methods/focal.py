"""FOCAL: fully offline meta-RL through distance metric learning (Li, Yang and Luo, ICLR 2021).

A deterministic encoder turns a task's logged transitions into a latent z. It learns from one loss alone,
which pulls contexts of the same task together and pushes tasks apart. A learner, given z without its
gradient, learns to act from the same logs.

Shapes: M tasks, C context rows, F features per row, Z latent size.
"""

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.agent import Belief, Spec
from lit_metarl.learners.base import Learner, Metrics, Trainable
from lit_metarl.learners.brac import BRAC
from lit_metarl.methods.base import Method
from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import ContextEncoder, MeanEncoder
from lit_metarl.nn.normalisers import DatasetScale
from lit_metarl.runtime.distributed import gather
from lit_metarl.runtime.errors import InputError, require_range
from lit_metarl.runtime.random import Stream

# An evaluation can hold millions of context rows. Encoding them in pieces bounds its memory.
_ROWS_AT_ONCE = 16_384


class FOCAL(Method):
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
        super().__init__()
        require_range(0, encoder_loss_weight=encoder_loss_weight, encoder_learning_rate=encoder_learning_rate)
        require_range(0, encoder_updates=encoder_updates)
        self.encoder = encoder or MeanEncoder()
        self.encoder_loss = encoder_loss or MetricLoss()
        self.learner = learner or BRAC()
        self.settings |= {"encoder": self.encoder, "encoder_loss": self.encoder_loss, "learner": self.learner}
        self.encoder_loss_weight, self.encoder_learning_rate = encoder_loss_weight, encoder_learning_rate
        self.encoder_updates = encoder_updates
        self.sparse_context, self.next_observation_in_context = sparse_context, next_observation_in_context
        self.extra_batches = self.learner.extra_batches

    # Networks

    def build(self, spec: Spec) -> None:
        if self.sparse_context and not spec.sparse:
            raise InputError(
                "sparse_context is on, but the data has no sparse reward. "
                "Use a sparse family such as sparse-point-robot, or turn it off."
            )
        observations = 2 if self.next_observation_in_context else 1
        self.feature_size = observations * spec.observation_size + spec.action_size + 1
        self.scale = DatasetScale(spec)
        self.encoder.build(self.feature_size)
        self.learner.build(spec, self.encoder.latent_size)

    def trainables(self) -> dict[str, Trainable]:
        networks = nn.ModuleList([self.encoder, self.encoder_loss])
        encoder = Trainable(networks, self.encoder_learning_rate, self.encoder_updates)
        return {"encoder": encoder} | self.learner.trainables()

    def _features(self, transitions: TensorDict) -> Tensor:
        """(...) transitions -> (..., F): observation, action, reward and perhaps the next observation."""
        reward = transitions["sparse_reward"] if self.sparse_context else self.scale.reward(transitions["reward"])
        parts = [self.scale(transitions["observation"]), transitions["action"], reward[..., None]]
        if self.next_observation_in_context:
            parts.append(self.scale(transitions["next_observation"]))
        return torch.cat(parts, dim=-1)

    def _encode(self, context: TensorDict) -> Tensor:
        return self.encoder(self._features(context), context["mask"])

    # The update

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        learning = self.encoder_updates is None or self.updates < self.encoder_updates
        with torch.set_grad_enabled(learning):
            latent = self._encode(batch["context"])
        # The loss compares every pair of slots, wherever they are held.
        latents = gather(latent)
        metrics = {"latent/magnitude": latents.abs(), "latent/spread": latents.std(dim=0)}
        if learning:
            metrics["loss/encoder"] = self.encoder_loss(latents, gather(batch["task"]))
            self.descend("encoder", self.encoder_loss_weight * metrics["loss/encoder"])
        return metrics | self.learner.update(self.scale.batch(batch), latent.detach(), stream, self.descend)

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        latent = self._encode(batch["context"])
        losses = self.learner.held_out_losses(self.scale.batch(batch)["transitions"], latent, stream)
        return {"encoder": self.encoder_loss(latent, batch["task"])} | losses

    # Acting. A belief is the context so far, and the z computed from it when the episode began.

    def prior(self, count: int) -> Belief:
        features = torch.zeros(count, 0, self.feature_size, dtype=self.dtype, device=self.device)
        return self._belief(features, features.new_zeros(count, 0, dtype=torch.bool))

    def condition(self, context: TensorDict) -> Belief:
        return self._belief(self._features(context), context["mask"])

    def _belief(self, features: Tensor, mask: Tensor, latent: Tensor | None = None) -> Belief:
        if latent is None:
            latent = features.new_zeros(len(features), self.encoder.latent_size)
        return TensorDict({"features": features, "mask": mask, "latent": latent}, batch_size=[len(features)])

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        # z stays 0 while a task's context is empty.
        features, seen, latent = belief["features"], belief["mask"], belief["latent"].clone()
        informed = (mask & seen.any(dim=1)).nonzero().squeeze(1)
        if len(informed):
            for tasks in informed.split(max(1, _ROWS_AT_ONCE // seen.shape[1])):
                latent[tasks] = self.encoder(features[tasks], seen[tasks])
        return self._belief(features, seen, latent)

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        action = self.learner.act(self.scale(observation), belief["latent"], greedy=greedy, stream=stream)
        return TensorDict({"action": action}, batch_size=[len(action)])

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        features = torch.cat([belief["features"], self._features(transition)[:, None]], dim=1)
        mask = torch.cat([belief["mask"], transition["mask"][:, None]], dim=1)
        return self._belief(features, mask, belief["latent"])
