"""Bringing observations and rewards from the environment's units to a network's."""

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import average, world_size
from lit_metarl.core.pixels import other_entries, pixels_of, with_pixels
from lit_metarl.core.spaces import pixel_count, pixel_mask

_OBSERVATION_BOUND = 10
#: In standard deviations: `softened` is nearly linear up to here.
_KNEE = 3


def softened(values: Tensor) -> Tensor:
    """Grows only logarithmically far from 0. A trained agent goes to places that random actions never reached."""
    size = values.abs() / _KNEE
    return _KNEE * values.sign() * (size + (size.square() + 1).sqrt()).log()  # As `asinh`, in a quarter of the time.


def _figures(values: float | tuple[float, ...] | None) -> Tensor | None:
    return None if values is None else torch.tensor(values)


class DatasetScale(nn.Module):
    """Shifts and divides by the data's fixed figures. They travel with the weights, so live steps match.

    Args:
        discount: That of the learner which is given its batches. Without it, those keep the rewards' mean.
    """

    divisor: Tensor
    shift: Tensor | None
    reward_divisor: Tensor | None
    reward_shift: Tensor | None

    def __init__(self, spec: Spec, discount: float | None = None) -> None:
        super().__init__()
        self.discount, self.ends_unseen = discount, spec.ends_unseen
        self.register_buffer("divisor", torch.tensor(spec.observation_scale or [1.0] * spec.observation_size))
        self.register_buffer("shift", _figures(spec.observation_shift))
        self.register_buffer("reward_divisor", _figures(spec.reward_scale))
        self.register_buffer("reward_shift", _figures(spec.reward_shift))

    def forward(self, observation: Tensor) -> Tensor:
        if observation.dtype == torch.uint8:  # Pixels are left to the observation encoder.
            return observation
        return (observation if self.shift is None else observation - self.shift) / self.divisor

    def divided(self, reward: Tensor) -> Tensor:
        return reward if self.reward_divisor is None else reward / self.reward_divisor

    def reward(self, reward: Tensor) -> Tensor:
        return self.divided(reward if self.reward_shift is None else reward - self.reward_shift)

    def restored(self, reward: Tensor) -> Tensor:
        """The inverse of `reward`."""
        reward = reward if self.reward_divisor is None else reward * self.reward_divisor
        return reward if self.reward_shift is None else reward + self.reward_shift

    def update(self, observations: Tensor) -> None:
        """Fixed figures learn nothing from a batch."""

    def as_logged(self, transitions: TensorDict) -> TensorDict:
        """An encoder must not be shown live what it never saw in the logs."""
        if not self.ends_unseen:
            return transitions
        following = transitions["observation"].where(
            transitions["terminated"][..., None], transitions["next_observation"]
        )
        return transitions.copy().set("next_observation", following)

    def observations(self, transitions: TensorDict) -> TensorDict:
        """(...) transitions, with whichever observations they have scaled."""
        keys = {"observation", "next_observation"}.intersection(transitions.keys())
        return transitions.copy().update({key: self(transitions[key]) for key in sorted(keys)})

    def rows(self, transitions: TensorDict) -> TensorDict:
        """(...) transitions, as an encoder sees them."""
        return self.observations(self.as_logged(transitions)).set("reward", self.reward(transitions["reward"]))

    def batch(self, batch: TensorDict) -> TensorDict:
        """The transitions that a learner trains on, scaled."""
        scaled = batch.exclude("context")
        for part in sorted({"transitions", "extra"}.intersection(scaled.keys())):
            scaled[part] = self.observations(batch[part]).set("reward", self._for_learner(batch[part]))
        return scaled

    def _for_learner(self, rows: TensorDict) -> Tensor:
        """A terminal step also gives up the mean of all steps after it. So every value moves by the same amount."""
        if self.reward_shift is None or self.discount is None or self.discount == 1:
            return self.divided(rows["reward"])
        forgone = self.reward_shift * rows["terminated"] * (self.discount / (1 - self.discount))
        return self.reward(rows["reward"] - forgone)


class TrialScale(DatasetScale):
    """For on-policy methods, whose figures come from random actions: what it standardises is also `softened`."""

    pixels: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.images = spec.images
        self.register_buffer("pixels", torch.from_numpy(pixel_mask(spec.images, spec.observation_size)), False)
        self.register_buffer("divisor", self.divisor, persistent=self.shift is not None)

    def forward(self, observation: Tensor) -> Tensor:
        if self.shift is None or observation.dtype == torch.uint8:
            return observation
        standardised = softened(super().forward(observation))
        return observation.where(self.pixels, standardised) if self.images else standardised

    def reward(self, reward: Tensor) -> Tensor:
        return reward if self.reward_divisor is None else softened(super().reward(reward))

    def restored(self, reward: Tensor) -> Tensor:
        return reward if self.reward_divisor is None else super().restored(_KNEE * (reward / _KNEE).sinh())

    def rows(self, transitions: TensorDict) -> TensorDict:
        return transitions if self.shift is None and self.reward_divisor is None else super().rows(transitions)


class Change(nn.Module):
    """How far a step has moved a standardised observation, in units of a typical step if those are known.

    Tasks that differ in their dynamics differ in this, which may be a hundredth of the observation itself.
    """

    divisor: Tensor | None

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        # The figures are of the observation's own entries, which a user's encoder may have replaced.
        self.register_buffer("divisor", _figures(None if spec.observation_encoder else spec.change_scale))

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        return after - before if self.divisor is None else softened((after - before) / self.divisor)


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
    """Where there is no dataset: also standardises observations by the running moments of the batches."""

    def __init__(self, spec: Spec, discount: float | None = None) -> None:
        super().__init__(spec, discount)
        self.moments = ObservationMoments(spec, _OBSERVATION_BOUND)

    def _fixed(self, observation: Tensor) -> Tensor:
        return observation if self.shift is None else super().forward(observation)

    def forward(self, observation: Tensor) -> Tensor:
        return self.moments(self._fixed(observation))

    def update(self, observations: Tensor) -> None:
        self.moments.update(self._fixed(observations))
