"""Bringing observations and rewards from the environment's units to a network's."""

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import average, world_size
from lit_metarl.core.pixels import other_entries, pixels_of, with_pixels
from lit_metarl.core.spaces import pixel_count

_OBSERVATION_BOUND = 10


class DatasetScale(nn.Module):
    """Shifts and divides by the dataset's fixed figures. They travel with the weights, so live steps match."""

    divisor: Tensor
    shift: Tensor | None
    reward_divisor: Tensor | None

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.register_buffer("divisor", torch.tensor(spec.observation_scale or [1.0] * spec.observation_size))
        for name, value in (("shift", spec.observation_shift), ("reward_divisor", spec.reward_scale)):
            self.register_buffer(name, None if value is None else torch.tensor(value))

    def forward(self, observation: Tensor) -> Tensor:
        if observation.dtype == torch.uint8:  # Pixels are left to the observation encoder.
            return observation
        return (observation if self.shift is None else observation - self.shift) / self.divisor

    def reward(self, reward: Tensor) -> Tensor:
        return reward if self.reward_divisor is None else reward / self.reward_divisor

    @property
    def reward_unit(self) -> Tensor | float:
        return 1 if self.reward_divisor is None else self.reward_divisor

    def update(self, observations: Tensor) -> None:
        """Fixed figures learn nothing from a batch."""

    def rows(self, transitions: TensorDict) -> TensorDict:
        """(...) transitions, scaled."""
        scaled = {key: self(transitions[key]) for key in ("observation", "next_observation")}
        return transitions.copy().update(scaled | {"reward": self.reward(transitions["reward"])})

    def batch(self, batch: TensorDict) -> TensorDict:
        """The transitions that a learner trains on, scaled."""
        scaled = batch.exclude("context")
        for part in {"transitions", "extra"}.intersection(scaled.keys()):
            scaled[part] = self.rows(batch[part])
        return scaled


def moments(rows: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The total weight, mean and variance of all ranks' (rows, ...), each counted by its (rows,) weight."""
    weights = rows.new_ones(len(rows)) if weights is None else weights.to(rows)
    count, total = average([weights.sum(), weights @ rows])
    mean = total / count
    (squares,) = average([weights @ (rows - mean).square()])
    return count * world_size(), mean, squares / count


class RunningMoments(nn.Module):
    """Standardises by the mean and variance of all that any rank has shown it, so the ranks never drift apart."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int, bound: float | None = None) -> None:
        super().__init__()
        self.bound = bound
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    @property
    def scale(self) -> Tensor:
        return (self.variance + 1e-8).rsqrt()

    def forward(self, values: Tensor) -> Tensor:
        standardised = (values - self.mean) * self.scale
        return standardised if self.bound is None else standardised.clamp(-self.bound, self.bound)

    @torch.no_grad()
    def update(self, values: Tensor, weights: Tensor | None = None) -> None:
        """Take in (..., size) values, with (...) weights. Every rank must call it."""
        count, mean, variance = moments(values.flatten(end_dim=-2), None if weights is None else weights.flatten())
        self.count += count
        share, shift = count / self.count, mean - self.mean
        self.variance.lerp_(variance, share).add_(share * (1 - share) * shift.square())
        self.mean.lerp_(mean, share)


class ObservationMoments(RunningMoments):
    """Standardises all of an observation but its images, and keeps those entries within any `bound`."""

    def __init__(self, spec: Spec, bound: float | None) -> None:
        super().__init__(spec.observation_size - pixel_count(spec.images), bound)
        self.images = spec.images

    def forward(self, values: Tensor) -> Tensor:
        standardised = super().forward(other_entries(values, self.images))
        return with_pixels(standardised, pixels_of(values, self.images), self.images) if self.images else standardised

    def update(self, values: Tensor, weights: Tensor | None = None) -> None:
        if len(self.mean):
            super().update(other_entries(values, self.images), weights)


class RunningScale(DatasetScale):
    """Where there is no dataset: standardises observations by the running moments of the batches."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.moments = ObservationMoments(spec, _OBSERVATION_BOUND)

    def forward(self, observation: Tensor) -> Tensor:
        return self.moments(observation)

    def update(self, observations: Tensor) -> None:
        self.moments.update(observations)
