"""Algorithm Distillation: in-context RL with algorithm distillation (Laskin et al., ICLR 2023).

An ordinary learner is run in each training task, and all its episodes are kept in order. A Transformer then predicts
each of its actions from the episodes before. To do that it must predict how the learner improves. So in a new task it
improves by itself, with its weights fixed. It ends near the learner's last level, and not at the optimum.
"""

from typing import Any

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.needs import Histories
from lit_metarl.core.random import Stream
from lit_metarl.methods.sequence.base import InContextMethod


class AD(InContextMethod):
    """Algorithm Distillation. Its context must span at least two episodes.

    Args:
        episode_stride: Keeps only one in so many episodes of a history. It then improves so many times as fast as the
            learner did.
    """

    usual_positions = "alibi"

    def __init__(self, *, episode_stride: int = 1, **settings: Any) -> None:
        super().__init__(**settings)
        require_range(1, 10**6, episode_stride=episode_stride)
        self.needs = Histories(steps=self.context_steps, every=episode_stride)

    def build(self, spec: Spec) -> None:
        for name, steps in {
            "context_steps": self.context_steps,
            "the transformer's window": self.transformer.window,
        }.items():
            if steps is not None and steps < 2 * spec.horizon:
                raise InputError(
                    f"{name} is {steps}, too short to span two episodes of {spec.horizon} steps. Algorithm "
                    f"Distillation would see no progress to copy. Make it at least {2 * spec.horizon}."
                )
        super().build(spec)

    def action_losses(self, batch: TensorDict, stream: Stream) -> tuple[Tensor, Tensor]:
        """-ln π(a_t | s_t, the history before t)."""
        history = batch["sequences"]
        return self.negative_log_likelihood(history, history["action"]), history["mask"]
