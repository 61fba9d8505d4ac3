"""UNICORN: a unified information-theoretic framework for context-based offline meta-RL (Li et al., NeurIPS 2024).

What z says about the task lies between what it says about rewards and dynamics, given the behaviour, and what it says
about whole transitions. The self-supervised variant raises both bounds, and the supervised one the thing itself:

    self-supervised:  β × metric loss - log p(s' - s | z, s, a) - log p(r | z, s, a)
    supervised:       -log p(which training task | z)

Shapes: M tasks of a batch, C context rows, Z latent size.
"""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics
from lit_metarl.learners.sac import fixed_temperature
from lit_metarl.methods.offline.base import OfflineMethod, Step
from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import ContextEncoder, NoisyEncoder
from lit_metarl.nn.mlp import MLP, check_widths
from lit_metarl.nn.observations import refuse_images
from lit_metarl.nn.posteriors import Gaussian

# A simulator has no noise, so an unbounded variance would fall for ever.
_LOG_VARIANCE_REACH = 6


class UNICORN(OfflineMethod):
    """Self-supervised UNICORN. The defaults follow the authors' for the cheetah, but for the departures in the docs.

    Args:
        encoder: Turns a context into z. By default `NoisyEncoder()`.
        encoder_loss: FOCAL's. By default `MetricLoss()`.
        learner: The policy and its critics. By default SAC at a temperature of 0.2.
        encoder_loss_weight: β.
        state_weight: Multiplies the loss on s' - s. At 0 there is no decoder for it.
        decoder_sizes: Widths of the hidden layers of each decoder.
        next_observation_in_context: Needed when tasks differ in their dynamics.
        **settings: Those of `OfflineMethod`.
    """

    def __init__(
        self,
        *,
        encoder: ContextEncoder | None = None,
        encoder_loss: EncoderLoss | None = None,
        learner: Learner | None = None,
        encoder_loss_weight: float = 0.15,
        state_weight: float = 1.0,
        decoder_sizes: Sequence[int] = (64, 64),
        next_observation_in_context: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(
            encoder or NoisyEncoder(),
            learner or fixed_temperature(),
            next_observation_in_context=next_observation_in_context,
            **settings,
        )
        require_range(0, encoder_loss_weight=encoder_loss_weight, state_weight=state_weight)
        check_widths(decoder_sizes)
        self.encoder_loss = self.settings["encoder_loss"] = encoder_loss or MetricLoss()
        self.loss_weights = {"encoder": encoder_loss_weight, "reward": 1.0}
        self.loss_weights |= {"state": state_weight} if state_weight else {}
        self.decoder_sizes = decoder_sizes

    # Networks

    def build(self, spec: Spec) -> None:
        super().build(spec)
        if "state" in self.loss_weights:
            refuse_images(spec, "UNICORN's state decoder", "Set state_weight to 0")
        sizes = {"reward": 1, "state": spec.observation_size}
        self.decoders = nn.ModuleDict(
            {
                name: MLP(self.encoder.latent_size + self.behaviour_size, self.decoder_sizes, 2 * size, "fan_in")
                for name, size in sizes.items()
                if name in self.loss_weights
            }
        )

    def trained_with_encoder(self) -> list[nn.Module]:
        return [self.encoder_loss, self.decoders]

    # Losses

    def task_losses(self, batch: TensorDict, stream: Stream, step: Step) -> tuple[Tensor, Metrics]:
        context = batch["context"]
        features = self.features(context)
        latent = self.encoder.sample(features, context["mask"], stream)
        losses = {"encoder": self.encoder_loss(step.gather(latent), step.gather(batch["task"]))}
        given = torch.cat([latent[:, None].expand(*context.shape, -1), features[..., : self.behaviour_size]], dim=-1)
        outcomes = {"reward": features[..., self.behaviour_size, None]}
        if "state" in self.decoders:
            outcomes["state"] = self.change(self.scale(context["observation"]), self.scale(context["next_observation"]))
        for name, decoder in self.decoders.items():
            mean, spread = decoder(given).chunk(2, dim=-1)
            variance = (_LOG_VARIANCE_REACH * (spread / _LOG_VARIANCE_REACH).tanh()).exp()
            losses[name] = Gaussian(mean, variance).surprise(outcomes[name]).sum(dim=-1).mean()
        return latent, losses


class SupervisedUNICORN(OfflineMethod):
    """Supervised UNICORN. Its labels are the indices of the training tasks, and not their parameters.

    Args:
        encoder: Turns a context into z. By default `NoisyEncoder()`.
        learner: The policy and its critics. By default SAC at a temperature of 0.2.
        classifier_sizes: Widths of the classifier's hidden layers.
        next_observation_in_context: Needed when tasks differ in their dynamics.
        **settings: Those of `OfflineMethod`.
    """

    def __init__(
        self,
        *,
        encoder: ContextEncoder | None = None,
        learner: Learner | None = None,
        classifier_sizes: Sequence[int] = (64,),
        next_observation_in_context: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(
            encoder or NoisyEncoder(),
            learner or fixed_temperature(),
            next_observation_in_context=next_observation_in_context,
            **settings,
        )
        check_widths(classifier_sizes)
        self.classifier_sizes, self.loss_weights = classifier_sizes, {"classifier": 1.0}

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.classifier = MLP(self.encoder.latent_size, self.classifier_sizes, spec.task_count, "fan_in", 0.1)

    def trained_with_encoder(self) -> list[nn.Module]:
        return [self.classifier]

    def task_losses(self, batch: TensorDict, stream: Stream, step: Step) -> tuple[Tensor, Metrics]:
        latent = self.encoder.sample(self.features(batch["context"]), batch["context", "mask"], stream)
        return latent, {"classifier": cross_entropy(self.classifier(latent), batch["task"])}

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        # A held-out task is none of the classifier's answers, so it has no loss for them.
        latent = self.posterior(batch["context"]).mean
        return self.learner.held_out_losses(self.scale.batch(batch)["transitions"], latent, stream)
