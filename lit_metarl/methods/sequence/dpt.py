"""The Decision-Pretrained Transformer: supervised pretraining can learn in-context RL (Lee et al., NeurIPS 2023).

A Transformer is shown some transitions of a task and a state, and predicts the optimal action there. What it learns is
the posterior over that action, so to sample from it is posterior sampling, and explores. The labels are a privilege
of training. It needs none in a new task.

Shapes: N tasks, M tasks of a batch, T steps.
"""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief
from lit_metarl.core.needs import LabelledSteps
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics
from lit_metarl.methods.sequence.base import InContextMethod


class DPT(InContextMethod):
    """DPT. Every prefix of a sequence is a context, and the observation that follows it is the query.

    Args:
        shuffle: Permutes each sequence first, which makes the queries independent of their contexts. That is right only
            if the logs' behaviour knew nothing of the task, not even from its own rewards.
        previous_episode: Acts on the previous episode alone, which stays fixed while an episode runs, as the authors
            do in their room. Otherwise every transition joins the context at once.
    """

    def __init__(self, *, shuffle: bool = False, previous_episode: bool = False, **settings: Any) -> None:
        super().__init__(**settings)
        self.shuffle, self.previous_episode = shuffle, previous_episode
        self.needs = LabelledSteps(steps=self.context_steps)

    def action_losses(self, batch: TensorDict, stream: Stream) -> tuple[Tensor, Tensor]:
        """-ln π(a* | s_t, the transitions before t)."""
        steps = batch["sequences"]
        if self.shuffle:
            steps = steps.gather(1, (stream.uniform(steps["reward"]) + ~steps["mask"]).argsort(dim=1))
        return self.negative_log_likelihood(steps, steps["optimal_action"]), steps["mask"]

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        return super().held_out_losses(batch, stream) if "optimal_action" in batch["sequences"] else {}

    # Acting on the previous episode

    def prior(self, count: int) -> Belief:
        belief = super().prior(count)
        return belief.set("previous", belief.copy()) if self.previous_episode else belief

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        if not self.previous_episode:
            return belief
        turned = belief.copy().set("previous", belief.exclude("previous"))
        return turned.set("position", torch.zeros_like(belief["position"])).where(mask, belief)

    def in_view(self, belief: Belief) -> Belief:
        return belief["previous"] if self.previous_episode else belief
