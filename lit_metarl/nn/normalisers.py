"""Bringing observations from the environment's units to a network's."""

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.agent import Spec


class ObservationScale(nn.Module):
    """Divides by the dataset's fixed scale. It travels with the weights, so live observations match."""

    divisor: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.register_buffer("divisor", torch.tensor(spec.observation_scale or [1.0] * spec.observation_size))

    def forward(self, observation: Tensor) -> Tensor:
        return observation / self.divisor

    def batch(self, batch: TensorDict) -> TensorDict:
        """The transitions that a learner trains on, with their observations scaled."""
        scaled = batch.exclude("context").copy()
        for part in {"transitions", "extra"}.intersection(scaled.keys()):
            for key in ("observation", "next_observation"):
                scaled[part][key] = self(batch[part][key])
        return scaled
