"""FOCAL: fully offline meta-RL through distance metric learning (Li, Yang and Luo, ICLR 2021).

A deterministic encoder turns a task's logged transitions into a latent z. It learns from one loss alone,
which pulls contexts of the same task together and pushes tasks apart. A learner, given z without its
gradient, learns to act from the same logs. The update is in `offline.py`.
"""

from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics
from lit_metarl.learners.brac import BRAC
from lit_metarl.methods.context import Inference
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
        encoder_learning_rate: For the encoder.
        encoder_updates: Let that rate decay over this many updates, then freeze the encoder, so that z
            stops moving under the policy.
        pretraining_updates: So many updates at the start leave the learner out. Its rates decay from there.
        sparse_context: Show the encoder the sparse reward, as it is by default in a sparse family. The dense one gives
            the task away, so False is a privilege. Critics learn from the dense one.
        next_observation_in_context: Needed when tasks differ in their dynamics.
        inference: Infer z as each `episode` begins, or after every `step`. The latter adapts within the first episode,
            and also trains on contexts that are only the first few steps of one.
        probing_steps: Until its context has so many rows, push one entry of the action after another.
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
        pretraining_updates: int = 0,
        sparse_context: bool | None = None,
        next_observation_in_context: bool = False,
        inference: Inference = "episode",
        probing_steps: int = 0,
    ) -> None:
        schedule = encoder_learning_rate, encoder_updates, pretraining_updates
        context = sparse_context, next_observation_in_context, inference, probing_steps
        super().__init__(encoder or MeanEncoder(), learner or BRAC(), *(schedule + context))
        require_range(0, encoder_loss_weight=encoder_loss_weight)
        self.encoder_loss = self.settings["encoder_loss"] = encoder_loss or MetricLoss()
        self.loss_weights = {"encoder": encoder_loss_weight}

    def trained_with_encoder(self) -> list[nn.Module]:
        return [self.encoder_loss]

    def task_losses(self, batch: TensorDict, stream: Stream, step: Step) -> tuple[Tensor, Metrics]:
        latent = self.encoder.sample(self.features(batch["context"]), batch["context", "mask"], stream)
        # The loss compares every pair of slots, wherever they are held.
        return latent, {"encoder": self.encoder_loss(step.gather(latent), step.gather(batch["task"]))}
