"""CORRO: contrastive robust task representation for offline meta-RL (Yuan and Lu, ICML 2022).

The encoder learns on single rows, and must tell a row from others that have the same observation and action. So it
cannot go by behaviour. One `fit` runs the three stages in turn:

1. The source of those negatives is fitted, if it needs to be.
2. The encoder learns by InfoNCE, with another row of the same task as the positive.
3. It is frozen. The learner learns, and its critics' loss trains the weights that pool the rows into z.

Shapes: M tasks of a batch, B rows per task, K negatives per row, F features, Z latent size.
"""

from dataclasses import replace

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import gather
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.needs import Logs
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics, Trainable, starting_at
from lit_metarl.learners.sac import fixed_temperature
from lit_metarl.methods.context import ContextMethod, Inference
from lit_metarl.methods.offline.base import HELD_OUT, Step
from lit_metarl.nn.encoders import UnitEncoder
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.negatives import GeneratedOutcomes, Negatives
from lit_metarl.nn.observations import ObservationEncoder


def info_nce(scores: Tensor, temperature: float) -> Tensor:
    """From (M, B, any) dot products, of which the first is with the positive."""
    return -(scores / temperature).log_softmax(dim=-1)[..., 0].mean()


class CORRO(ContextMethod):
    """CORRO. The defaults follow the authors', but for the departures in the docs.

    Args:
        encoder: Embeds rows and pools them. By default `UnitEncoder()`.
        negatives: `GeneratedOutcomes`, the default, or `NoisyRewards`.
        learner: The policy and its critics. By default SAC at a temperature of 0.2. It begins in stage 3.
        encoder_updates: The length of stage 2.
        decay: Let the rates of stages 1 and 2 fall linearly to 2% over their stage.
        anchors_per_task: If given, only so many of the B rows are anchors, and as many others their positives.
            Otherwise all are, and the positives come from the context.
        negatives_per_row: K.
        other_tasks: Also take a real row of every other task in the batch as a negative. The authors do not. Where the
            behaviour all but fixes the outcome, their negatives cannot keep the tasks from merging.
        temperature: Divides the dot products.
        encoder_learning_rate: For stage 2.
        pooling_learning_rate: For the pooling weights in stage 3.
        updates_per_draw: In stage 3, a batch's tasks are drawn anew only after so many updates.
        sparse_context: Show the encoder the sparse reward, as it is by default in a sparse family. The dense one gives
            the task away, so False is a privilege. Critics learn from the dense one.
        next_observation_in_context: Needed when tasks differ in their dynamics.
        inference: Infer z as each `episode` begins, or after every `step`. The latter adapts within the first episode,
            and also trains on contexts that are only the first few steps of one.
        probing_steps: Until its context has so many rows, push one entry of the action after another.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    encoder: UnitEncoder
    needs: Logs

    def __init__(
        self,
        *,
        encoder: UnitEncoder | None = None,
        negatives: Negatives | None = None,
        learner: Learner | None = None,
        encoder_updates: int = 200_000,
        decay: bool = True,
        anchors_per_task: int | None = None,
        negatives_per_row: int = 16,
        other_tasks: bool = False,
        temperature: float = 0.1,
        encoder_learning_rate: float = 3e-4,
        pooling_learning_rate: float = 3e-4,
        updates_per_draw: int = 1,
        sparse_context: bool | None = None,
        next_observation_in_context: bool = True,
        inference: Inference = "episode",
        probing_steps: int = 0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        context = sparse_context, next_observation_in_context, inference, probing_steps
        super().__init__(
            encoder or UnitEncoder(),
            learner or fixed_temperature(),
            *context,
            observation_encoder=observation_encoder,
            action_head=action_head,
        )
        require_range(1, encoder_updates=encoder_updates, negatives_per_row=negatives_per_row)
        require_range(1, anchors_per_task=anchors_per_task, updates_per_draw=updates_per_draw)
        require_range(0, encoder_learning_rate=encoder_learning_rate, pooling_learning_rate=pooling_learning_rate)
        require_range(1e-6, temperature=temperature)
        if not isinstance(self.encoder, UnitEncoder):
            raise InputError("CORRO trains its encoder's rows and pooling apart. Use a UnitEncoder.")
        self.negatives = self.settings["negatives"] = negatives or GeneratedOutcomes()
        self.encoder_updates, self.negatives_per_row, self.temperature = encoder_updates, negatives_per_row, temperature
        self.encoder_learning_rate, self.pooling_learning_rate = encoder_learning_rate, pooling_learning_rate
        self.other_tasks, self.decay, self.anchors_per_task = other_tasks, decay, anchors_per_task
        self.pretraining_updates, self.updates_per_draw = self.negatives.updates + encoder_updates, updates_per_draw
        self.needs = replace(self.needs, tasks_drawn_at=self.tasks_drawn_at)

    def tasks_drawn_at(self, update: int) -> int:
        return update - max(update - self.pretraining_updates, 0) % self.updates_per_draw

    # Networks

    def build(self, spec: Spec) -> None:
        super().build(spec)
        if self.negatives.updates and list(self.encoder.observation_encoder.parameters()):
            raise InputError(
                f"{type(self.negatives).__name__} cannot predict from images, or from other features that are learned "
                "only after it has been fitted. Set negatives to NoisyRewards."
            )
        self.negatives.build(self.behaviour_size, self.feature_size)

    def trainables(self) -> dict[str, Trainable]:
        source = self.negatives
        decays = (source.updates, self.encoder_updates) if self.decay else (None, None)
        first = {"negatives": Trainable(source, source.learning_rate, decays[0])} if source.updates else {}
        rows = nn.ModuleList([self.encoder.network, self.encoder.observation_encoder])
        second = {"encoder": Trainable(rows, self.encoder_learning_rate, decays[1])}
        third = {"pooling": Trainable(self.encoder.pooling, self.pooling_learning_rate)} | self.learner.trainables()
        return first | starting_at(source.updates, second) | starting_at(self.policy_start, third)

    def policy_parts(self) -> list[nn.Module]:
        return [self.learner, self.encoder.pooling]

    # Losses

    def pairs(self, batch: TensorDict) -> tuple[Tensor, Tensor]:
        """The (M, any, F) anchors, and a positive for each."""
        rows, context, count = batch["transitions"], batch["context"], self.anchors_per_task
        if count is None:
            places = torch.arange(rows.shape[1], device=self.device) % context.shape[1]
            return self.features(rows), self.features(context)[:, places]
        if 2 * count > rows.shape[1]:
            raise InputError(f"anchors_per_task is {count}. Lower it, or raise data.rows_per_task to twice that.")
        return self.features(rows[:, :count]), self.features(rows[:, count : 2 * count])

    def contrastive_loss(self, batch: TensorDict, stream: Stream, step: Step) -> Tensor:
        anchors, positives = self.pairs(batch)
        negatives = self.negatives(anchors, self.negatives_per_row, stream)
        embedded = self.encoder.rows(torch.cat([anchors[:, :, None], positives[:, :, None], negatives], dim=2))
        scores = (embedded[:, :, :1] * embedded[:, :, 1:]).sum(dim=-1)
        if not self.other_tasks:
            return info_nce(scores, self.temperature)
        # This compares tasks, so every rank computes it whole.
        pairs, tasks = step.gather(embedded[:, :, :2]), step.gather(batch["task"])
        across = torch.einsum("mbz,nbz->mbn", pairs[:, :, 0], pairs[:, :, 1])
        across = across.masked_fill(tasks[:, None, None] == tasks, -torch.inf)
        return info_nce(torch.cat([step.gather(scores), across], dim=-1), self.temperature)

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        latent = self.posterior(batch["context"]).mean
        losses = self.learner.held_out_losses(self.scale.batch(batch)["transitions"], latent, stream)
        return {"encoder": self.contrastive_loss(batch, stream, HELD_OUT)} | losses

    # The update

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        metrics: Metrics = {}
        if self.updates < self.negatives.updates:
            self.descend("negatives", loss := self.negatives.loss(self.features(batch["transitions"]), stream))
            metrics["loss/negatives"] = loss
        elif self.updates < self.pretraining_updates:
            self.descend("encoder", loss := self.contrastive_loss(batch, stream, Step(self.descend, gather)))
            metrics["loss/encoder"] = loss
        if self.updates < self.policy_start:
            return metrics

        def descend(names: str | tuple[str, ...], loss: Tensor) -> None:
            self.descend(("critics", "pooling") if names == "critics" else names, loss)

        latent = self.posterior(batch["context"]).mean
        metrics |= self.learner.update(self.scale.batch(batch), latent, stream, descend)
        return metrics | {"latent/magnitude": latent.abs()}
