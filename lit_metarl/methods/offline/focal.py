"""FOCAL: fully offline meta-RL through distance metric learning (Li, Yang and Luo, ICLR 2021).

A deterministic encoder turns a task's logged transitions into a latent z. It learns from one loss alone,
which pulls contexts of the same task together and pushes tasks apart. A learner, given z without its
gradient, learns to act from the same logs. The update is in `base.py`.
"""

from typing import Any

from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics
from lit_metarl.learners.brac import BRAC
from lit_metarl.methods.offline.base import OfflineMethod, Step
from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import ContextEncoder, MeanEncoder


class FOCAL(OfflineMethod):
    """FOCAL. The defaults are the authors'.

    Args:
        encoder: Turns a context into z. By default `MeanEncoder()`.
        encoder_loss: The encoder's only loss. By default `MetricLoss()`.
        learner: The policy and its critics. By default `BRAC()`.
        encoder_loss_weight: Multiplies that loss.
        **settings: Those of `OfflineMethod`.
    """

    def __init__(
        self,
        *,
        encoder: ContextEncoder | None = None,
        encoder_loss: EncoderLoss | None = None,
        learner: Learner | None = None,
        encoder_loss_weight: float = 10.0,
        **settings: Any,
    ) -> None:
        super().__init__(encoder or MeanEncoder(), learner or BRAC(), **settings)
        require_range(0, encoder_loss_weight=encoder_loss_weight)
        self.encoder_loss = self.settings["encoder_loss"] = encoder_loss or MetricLoss()
        self.loss_weights = {"encoder": encoder_loss_weight}

    def trained_with_encoder(self) -> list[nn.Module]:
        return [self.encoder_loss]

    def task_losses(self, batch: TensorDict, stream: Stream, step: Step) -> tuple[Tensor, Metrics]:
        latent = self.encoder.sample(self.features(batch["context"]), batch["context", "mask"], stream)
        # The loss compares every pair of contexts, wherever they are held.
        return latent, {"encoder": self.encoder_loss(step.gather(latent), step.gather(batch["task"]))}
