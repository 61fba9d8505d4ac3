"""Aggregates over a few runs, with stratified bootstrap intervals (Agarwal et al., NeurIPS 2021).

Scores are (R, K): R runs in the same K tasks. Each task is a stratum, whose runs are resampled apart from the
others'. That takes a run's scores to be independent, and leaves out the choice of tasks. B counts resamples.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
_ENDS = (2.5, 97.5)


class Estimate(NamedTuple):
    """With its 95% percentile interval, which is NaN if there is only one run."""

    value: float
    low: float
    high: float


def mean(scores: np.ndarray) -> np.ndarray:
    """(..., R, K) -> (...)."""
    return scores.mean(axis=(-2, -1))


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """(..., R, K) -> (...): the mean without the lowest and the highest quarter of all scores."""
    ordered = np.sort(scores.reshape(*scores.shape[:-2], -1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)


@functools.lru_cache(maxsize=16)
def _draws(runs: int, tasks: int, seed: int = 0) -> np.ndarray:
    """(B, R, K) runs. They are the same in every report, and so are its intervals."""
    return np.random.default_rng(seed).integers(runs, size=(RESAMPLES, runs, tasks), dtype=np.int32)


@functools.lru_cache(maxsize=16)
def _shares(runs: int, tasks: int, seed: int = 0) -> np.ndarray:
    """(K, B, R): the share of each resample that a run makes up."""
    draws = _draws(runs, tasks, seed)
    return np.stack([(draws == run).mean(axis=1).T for run in range(runs)], axis=-1)


def _estimate(value: float, resampled: np.ndarray, runs: int) -> Estimate:
    return Estimate(value, *(np.percentile(resampled, _ENDS).tolist() if runs > 1 else (np.nan, np.nan)))


def aggregate(scores: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    resampled = np.take_along_axis(scores[None], _draws(*scores.shape), axis=1)
    return _estimate(float(statistic(scores)), statistic(resampled), len(scores))


def probability_of_improvement(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The chance that one of our runs beats one of theirs in a task, with a tie as half: Mann and Whitney's U."""
    wins = (np.sign(ours.T[:, :, None] - theirs.T[:, None]) + 1) / 2
    resampled = ((_shares(*ours.shape) @ wins) * _shares(*theirs.shape, seed=1)).sum(axis=-1).mean(axis=0)
    return _estimate(float(wins.mean()), resampled, min(len(ours), len(theirs)))


def band(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(R, X) -> the (X,) mean over the runs that are not NaN there, and the ends of its interval."""
    centre, low, high = np.full((3, curves.shape[1]), np.nan)
    patterns, which = np.unique(~np.isnan(curves), axis=1, return_inverse=True)
    for index, present in enumerate(patterns.T):
        here = which.ravel() == index
        if present.any():
            centre[here] = (values := curves[present][:, here]).mean(axis=0)
        if present.sum() > 1:
            low[here], high[here] = np.percentile(_shares(len(values), 1)[0] @ values, _ENDS, axis=0)
    return centre, low, high
