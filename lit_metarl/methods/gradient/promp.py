"""ProMP: proximal meta-policy search (Rothfuss et al., ICLR 2019).

MAML's inner objective gives the episodes before adaptation no credit for how informative they were. ProMP's has a
likelihood ratio in place of the log probability. The gradient is the same, but its derivative gains the term that gives
that credit. The ratio also lets the same episodes serve several outer steps, which are clipped as in PPO.

Shapes: M tasks, W weights.
"""

from typing import Any

import torch
from torch import Tensor

from lit_metarl.core.errors import require_range
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.learners.linear_baseline import task_mean
from lit_metarl.methods.gradient.base import GradientMethod, Stage
from lit_metarl.nn.policies import Policy


class ProMP(GradientMethod):
    """ProMP.

    Args:
        learning_rate: Adam's.
        decay_updates: Over so many updates that rate falls to a fiftieth.
        epochs: Outer steps on each batch, each on all of it.
        clip: How far from 1 the ratio after adaptation still counts.
        kl_weight: η, for how far the policies before adaptation have moved from those that collected the data.
    """

    def __init__(
        self,
        *,
        learning_rate: float = 1e-3,
        decay_updates: int | None = None,
        epochs: int = 5,
        clip: float = 0.3,
        kl_weight: float = 5e-4,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require_range(0, learning_rate=learning_rate, clip=clip, kl_weight=kl_weight)
        require_range(1, epochs=epochs, decay_updates=decay_updates)
        self.learning_rate, self.decay_updates = learning_rate, decay_updates
        self.epochs, self.clip, self.kl_weight = epochs, clip, kl_weight

    def trainables(self) -> dict[str, Trainable]:
        return {"policy": Trainable(self.policy, self.learning_rate, self.decay_updates)}

    def inner_objective(self, log_prob: Tensor, stage: Stage) -> Tensor:
        """Â π / π_old. On episodes that it has only just played, π_old is π itself."""
        return stage["advantage"] * _ratio(log_prob, stage.get("log_prob", log_prob.detach()), stage)

    def policies(self, weights: Tensor, stages: list[Stage]) -> list[Policy]:
        """The (M, E, T) policies in each stage, from the (W,) weights."""
        each = zip(self.trajectory(weights, stages), stages, strict=True)
        return [self.policy.in_tasks(own, stage["observation"]) for own, stage in each]

    @torch.no_grad()
    def as_collected(self, stages: list[Stage]) -> tuple[list[Stage], list[Policy]]:
        """The stages with each action's `log_prob`, and the policies that gave it."""
        old = self.policies(self.policy.weights().detach(), stages)
        return [
            stage | {"log_prob": own.log_prob(stage["action"])} for stage, own in zip(stages, old, strict=True)
        ], old

    def losses(self, weights: Tensor, stages: list[Stage], old: list[Policy]) -> tuple[Tensor, Tensor]:
        """The clipped loss after adaptation, and KL(π_old ‖ π_θ) before it."""
        (*before, after), last = self.policies(weights, stages), stages[-1]
        ratio, advantage = _ratio(after.log_prob(last["action"]), last["log_prob"], last), last["advantage"]
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - self.clip, 1 + self.clip) * advantage)
        moved = [
            task_mean(was.divergence(now), stage["mask"]) for was, now, stage in zip(old, before, stages, strict=False)
        ]
        return -task_mean(gain, last["mask"]).mean(), torch.stack(moved).mean()

    def meta_update(self, stages: list[Stage]) -> Metrics:
        stages, old = self.as_collected(stages)
        for _ in range(self.epochs):
            loss, divergence = self.losses(self.policy.weights(), stages, old)
            self.descend("policy", loss + self.kl_weight * divergence)
        return {"loss/policy": loss, "policy/kl": divergence}


def _ratio(log_prob: Tensor, old_log_prob: Tensor, stage: Stage) -> Tensor:
    return (log_prob - old_log_prob).where(stage["mask"], 0).exp()
