"""MAML: model-agnostic meta-learning for fast adaptation of deep networks (Finn et al., ICML 2017), with TRPO.

It looks for the weights θ from which one step of the policy gradient, θ′ = θ + α ∇J, does best in a new task. The outer
step follows the return after adaptation back through that step. It is TRPO's (Schulman et al., 2015): as long a step as
keeps the adapted policies within a KL divergence of those that collected the data.

Shapes: M tasks, W weights.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lit_metarl.core.distributed import average
from lit_metarl.core.errors import require_range
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.learners.linear_baseline import task_mean
from lit_metarl.methods.gradient.base import GradientMethod, Stage

#: From the (W,) weights to the surrogate gain and the KL divergence, as means over this rank's tasks.
Surrogate = Callable[[Tensor], tuple[Tensor, Tensor]]


def conjugate_gradient(product: Callable[[Tensor], Tensor], target: Tensor, steps: int) -> Tensor:
    """The x with `product(x)` = `target`, as nearly as so many steps get."""
    solution, residual, direction = torch.zeros_like(target), target, target
    tiny = torch.finfo(target.dtype).tiny
    for _ in range(steps):
        curved, error = product(direction), residual @ residual
        length = error / (direction @ curved + tiny)
        solution, residual = solution + length * direction, residual - length * curved
        direction = residual + residual @ residual / (error + tiny) * direction
    return solution


class MAML(GradientMethod):
    """MAML-TRPO.

    Args:
        max_kl: δ, the most that an outer step may move the adapted policies.
        conjugate_steps: Of the solver for that step's direction.
        damping: Added to the diagonal of the divergence's curvature.
        tries: How many lengths of the step are tried. It takes the longest that gains and stays within δ, or none.
        shrinking: The factor between one length and the next.
    """

    def __init__(
        self,
        *,
        max_kl: float = 0.01,
        conjugate_steps: int = 10,
        damping: float = 1e-5,
        tries: int = 15,
        shrinking: float = 0.8,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require_range(0, max_kl=max_kl, damping=damping)
        require_range(1, 1000, conjugate_steps=conjugate_steps, tries=tries)
        require_range(0, 1, shrinking=shrinking)
        self.max_kl, self.conjugate_steps, self.damping = max_kl, conjugate_steps, damping
        self.tries, self.shrinking = tries, shrinking

    def trainables(self) -> dict[str, Trainable]:
        """The step is worked out here, and the optimiser only adds it."""
        return {"policy": Trainable(self.policy, learning_rate=1.0, optimiser=torch.optim.SGD)}

    def inner_objective(self, log_prob: Tensor, stage: Stage) -> Tensor:
        return stage["advantage"] * log_prob

    def surrogate(self, stages: list[Stage]) -> Surrogate:
        """mean ρÂ and mean KL(π_θ′old ‖ π_θ′) on the episodes after adaptation. Each call adapts afresh."""
        last = stages[-1]

        def after_adapting(weights: Tensor) -> Any:
            return self.policy.in_tasks(self.trajectory(weights, stages)[-1], last["observation"])

        with torch.no_grad():
            old = after_adapting(self.policy.weights().detach())
            old_log_prob = old.log_prob(last["action"])

        def measured(weights: Tensor) -> tuple[Tensor, Tensor]:
            new = after_adapting(weights)
            gain = (new.log_prob(last["action"]) - old_log_prob).where(last["mask"], 0).exp() * last["advantage"]
            return task_mean(gain, last["mask"]).mean(), task_mean(old.divergence(new), last["mask"]).mean()

        return measured

    def full_step(self, surrogate: Surrogate, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The (W,) natural gradient, scaled so that its divergence is δ to second order, and the gain before it."""
        weights = weights.clone().requires_grad_()
        gain, divergence = surrogate(weights)
        (gradient,) = average(torch.autograd.grad(gain, weights, retain_graph=True))
        (slope,) = torch.autograd.grad(divergence, weights, create_graph=True)

        def curvature_times(vector: Tensor) -> Tensor:
            return average(torch.autograd.grad(slope, weights, vector, retain_graph=True))[0] + self.damping * vector

        direction = conjugate_gradient(curvature_times, gradient, self.conjugate_steps)
        # Conjugate gradients keep the residual at right angles to x, so xᵀFx is xᵀg.
        length = (2 * self.max_kl / (direction @ gradient).clamp(min=1e-20)).sqrt()
        return length * direction, average([gain.detach()])[0]

    def meta_update(self, stages: list[Stage]) -> Metrics:
        surrogate, weights = self.surrogate(stages), self.policy.weights()
        full, before = self.full_step(surrogate, weights.detach())
        # Every length is tried, shortest first. To stop at the first good one, the host would wait for the device.
        taken = full.new_zeros(3)
        with torch.no_grad():
            for share in (self.shrinking**power for power in reversed(range(self.tries))):
                gain, divergence = average(surrogate(weights + share * full))
                outcome = torch.stack([torch.full_like(gain, share), gain - before, divergence])
                taken = outcome.where((gain > before) & (divergence <= self.max_kl), taken)
        self.descend("policy", -(taken[0] * full) @ weights)
        return dict(zip(("policy/step_share", "policy/gain", "policy/kl"), taken, strict=True))
