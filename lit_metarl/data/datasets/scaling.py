"""The units of someone's logs: the bounds of their actions, and the mean and spread of their columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError, require_choice
from lit_metarl.core.spaces import Images, image_units, pixel_mask
from lit_metarl.data.datasets.checks.survey import Survey
from lit_metarl.data.datasets.files.episodes import Shape

#: The lowest and the highest action, each one number or one per entry.
Bounds = Sequence[float | Sequence[float]]
#: As a share of the numbers that were rounded, after a few operations.
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 2e-7, 1e-13
#: As a share of an entry's spread. One that moves less in a step is taken to stand still.
_LEAST_STEP = 1e-4
UNITS = ("observations", "rewards", "reward_mean", "changes")


class ActionBounds:
    """Maps logged actions to [-1, 1]."""

    def __init__(self, bounds: Bounds, size: int) -> None:
        try:
            low, high = (np.broadcast_to(np.asarray(bound, dtype=np.float64), size) for bound in bounds)
            if not (np.isfinite(high - low) & (low < high)).all():
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(
                f"action_bounds is {bounds}. Give [low, high], each a number or a list of {size}, with low below high."
            ) from None
        self._low, self._high = low.astype(np.float32), high.astype(np.float32)
        self.middle, self.reach = ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)

    def rescale(self, actions: np.ndarray) -> np.ndarray:
        return (actions - self.middle) / self.reach

    def restore(self, actions: np.ndarray) -> np.ndarray:
        return (self.middle + self.reach * actions).clip(self._low, self._high)

    def equal(self, bounds: Bounds) -> bool:
        other = ActionBounds(bounds, len(self.middle))
        return np.allclose([self._low, self._high], [other._low, other._high])

    def hold(self, actions: np.ndarray) -> bool:
        return bool((abs(self.rescale(actions)) <= 1 + 1e-5).all())


def divisors(survey: Survey, shape: Shape) -> np.ndarray:
    """(W,): each column's spread. One that varies only by rounding is constant, and is not blown up to a signal."""
    spread, size, observed = survey.spread, abs(survey.extremes).max(axis=0), shape.columns["observation"]
    constant = spread <= _SINGLE_ROUNDING * size
    # Around 0, rounding has the size of other numbers. A true reading in small units differs by being smooth in time.
    share = spread[observed] / max(spread[observed].max(initial=0), np.finfo(float).tiny)
    jitters = survey.motion >= survey.squares[observed]
    constant[observed] |= (share < _DOUBLE_ROUNDING) | (share < 10 * _SINGLE_ROUNDING) & jitters
    return np.where(constant, np.maximum(size, 1), spread)


def standard_units(
    survey: Survey, shape: Shape, wanted: Sequence[str], images: Images, stored_scale: np.ndarray | float
) -> dict[str, Any]:
    """The fields of a `Spec` that standardise what is wanted of the surveyed rows."""
    mean, spread, columns = survey.mean, divisors(survey, shape), shape.columns
    units: dict[str, Any] = {}
    if "observations" in wanted:
        shift, scale, true_spread = (
            part[columns["observation"]] * stored_scale for part in (mean, spread, survey.spread)
        )
        pixels = pixel_mask(images, shape.observation_size)
        units["observation_shift"] = tuple(np.where(pixels, 0, shift).tolist())
        units["observation_scale"] = tuple(np.where(pixels, 1, scale).tolist())
        units["image_units"] = image_units(images, shift, true_spread)
    if "rewards" in wanted:
        units["reward_scale"] = float(spread[columns["reward"]])
    if "reward_mean" in wanted:
        units["reward_shift"] = float(mean[columns["reward"]])
    if "changes" in wanted and not images:
        step = np.sqrt(survey.motion / survey.count) / spread[columns["observation"]]
        units["change_scale"] = tuple(np.where(step > _LEAST_STEP, step, 1).tolist())
    return units


def check_units(wanted: Sequence[str]) -> None:
    for name in wanted:
        require_choice("standardise", name, UNITS)
    for name, needed in (("changes", "observations"), ("reward_mean", "rewards")):
        if name in wanted and needed not in wanted:
            raise InputError(f"standardise has {name}, which builds on {needed}. Add that, or leave it out.")
