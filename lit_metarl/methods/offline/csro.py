"""CSRO: context shift reduction for offline meta-RL (Gao et al., NeurIPS 2023).

In the logs, where an agent went already tells its task, but in a new task it will go elsewhere. So beside FOCAL's
loss, the encoder minimises an upper bound (CLUB) on what a row's embedding e says about its observation and action:

    estimator:  (e_i - μ_i)² / 2v_i + ½ log v_i,  with μ_i and v_i predicted from (s_i, a_i)
    encoder:    10 × metric loss + λ × [mean_ij (e_j - μ_i)² / v_i - mean_i (e_i - μ_i)² / v_i]

Its other half is the `non_prior` protocol. Shapes: M tasks of a batch, C context rows, Z latent size.
"""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import softplus

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics, Trainable
from lit_metarl.learners.brac import BRAC
from lit_metarl.methods.offline.base import OfflineMethod, Step
from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import MeanEncoder
from lit_metarl.nn.mlp import MLP, Initialisation, check_layers
from lit_metarl.nn.posteriors import Gaussian


def information_bound(embeddings: Tensor, guess: Gaussian) -> Tensor:
    """(M, C, Z) each -> a scalar. The mean over j is a variance plus a squared distance, so no (C, C) table is made."""
    spread, centre = torch.var_mean(embeddings, dim=1, correction=0, keepdim=True)
    unpaired, paired = spread + (centre - guess.mean).square(), (embeddings - guess.mean).square()
    return ((unpaired - paired) / guess.variance).mean()


class CSRO(OfflineMethod):
    """CSRO. The defaults are the authors' for the point robot.

    Args:
        encoder: Embeds rows and pools them. By default `MeanEncoder()`.
        encoder_loss: FOCAL's. By default `MetricLoss()`.
        learner: The policy and its critics. By default `BRAC()`.
        encoder_loss_weight: Multiplies that loss.
        information_weight: λ.
        estimator_sizes: Widths of the estimator's hidden layers.
        estimator_initialisation: `fan_out` as in rlkit, or `fan_in` as in torch.
        **settings: Those of `OfflineMethod`.
    """

    encoder: MeanEncoder

    def __init__(
        self,
        *,
        encoder: MeanEncoder | None = None,
        encoder_loss: EncoderLoss | None = None,
        learner: Learner | None = None,
        encoder_loss_weight: float = 10.0,
        information_weight: float = 25.0,
        estimator_sizes: Sequence[int] = (200, 200, 200),
        estimator_initialisation: Initialisation = "fan_out",
        **settings: Any,
    ) -> None:
        super().__init__(encoder or MeanEncoder(), learner or BRAC(), **settings)
        require_range(0, encoder_loss_weight=encoder_loss_weight, information_weight=information_weight)
        check_layers(estimator_sizes, estimator_initialisation)
        if not isinstance(self.encoder, MeanEncoder):
            raise InputError("CSRO needs an embedding of each row. Use a MeanEncoder or an AttentionEncoder.")
        self.encoder_loss = self.settings["encoder_loss"] = encoder_loss or MetricLoss()
        self.loss_weights = {"encoder": encoder_loss_weight, "information": information_weight}
        self.estimator_sizes, self.estimator_initialisation = estimator_sizes, estimator_initialisation

    # Networks

    def build(self, spec: Spec) -> None:
        super().build(spec)
        outputs = 2 * self.encoder.latent_size
        self.estimator = MLP(self.behaviour_size, self.estimator_sizes, outputs, self.estimator_initialisation)

    def trained_with_encoder(self) -> list[nn.Module]:
        return [self.encoder_loss]

    def trainables(self) -> dict[str, Trainable]:
        estimator = Trainable(self.estimator, self.encoder_learning_rate, self.encoder_updates)
        return super().trainables() | {"estimator": estimator}

    def guess(self, features: Tensor) -> Gaussian:
        """(M, C, any) -> (M, C, Z): the embedding as the observation and action alone suggest it."""
        # The authors' tanh also keeps the variance between 0.31 and 1.31, and so the bound from exploding.
        mean, spread = self.estimator(features[..., : self.behaviour_size]).tanh().chunk(2, dim=-1)
        return Gaussian(mean, softplus(spread))

    # Losses

    def task_losses(self, batch: TensorDict, stream: Stream, step: Step) -> tuple[Tensor, Metrics]:
        features = self.features(batch["context"])
        embedded = self.encoder.embed(features, batch["context", "mask"], stream)
        losses = {"estimator": self.guess(features).surprise(embedded.rows.detach()).mean()}
        step.descend("estimator", losses["estimator"])
        with torch.no_grad():
            guess = self.guess(features)
        latent = embedded.latent
        losses["encoder"] = self.encoder_loss(step.gather(latent), step.gather(batch["task"]))
        return latent, losses | {"information": information_bound(embedded.rows, guess)}
