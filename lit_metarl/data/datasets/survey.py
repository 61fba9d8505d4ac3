"""What one pass over logged rows finds. Shapes: W columns of a transition, S observation size."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from lit_metarl.data.episodes import Episode, Shape

#: In the column of ends, for an episode whose file says how it ended.
TERMINAL, TIME_LIMIT = -1, -2


def with_ends(episode: Episode) -> np.ndarray:
    """(T, W + 1). The column of ends is 0 but on the last row, which has `TERMINAL`, `TIME_LIMIT` or else T."""
    length, width = episode.rows.shape
    rows = np.zeros((length, width + 1), dtype="<f4")
    rows[:, :-1] = episode.rows
    rows[-1, -1] = {None: length, True: TERMINAL, False: TIME_LIMIT}[episode.terminal]
    return rows


@dataclass(frozen=True)
class Survey:
    count: int
    #: (W,) each. `squares` is the sum of squared distances from the mean.
    mean: np.ndarray
    squares: np.ndarray
    #: (2, W): the lowest and the highest value, of all rows, and of those that end no episode.
    extremes: np.ndarray
    inner_extremes: np.ndarray
    #: (S,): the sum of squared changes from an observation to its next one.
    motion: np.ndarray
    #: How many rows have another observation than the one before them in their episode.
    jumps: int
    #: The length of the shortest episode whose file does not say why it ended, or infinity.
    shortest_unexplained: float

    @classmethod
    def of(cls, marked: np.ndarray, shape: Shape) -> Self:
        """From consecutive rows `with_ends`."""
        rows, ends = marked[:, :-1].astype(np.float64), marked[:, -1]
        observation, inner = rows[:, shape.columns["observation"]], ends == 0
        return cls(
            len(rows),
            mean := rows.mean(axis=0),
            np.square(rows - mean).sum(axis=0),
            _extremes(rows),
            _extremes(rows[inner]),
            np.square(rows[:, shape.columns["next_observation"]] - observation).sum(axis=0),
            int(((observation[1:] != observation[:-1]).any(axis=1) & inner[:-1]).sum()),
            float(ends[ends > 0].min(initial=np.inf)),
        )

    def __add__(self, other: "Survey") -> "Survey":
        count, gap = self.count + other.count, other.mean - self.mean
        return Survey(
            count,
            self.mean + gap * (other.count / count),
            self.squares + other.squares + gap**2 * (self.count * other.count / count),
            _widest(self.extremes, other.extremes),
            _widest(self.inner_extremes, other.inner_extremes),
            self.motion + other.motion,
            self.jumps + other.jumps,
            min(self.shortest_unexplained, other.shortest_unexplained),
        )

    @property
    def spread(self) -> np.ndarray:
        """(W,): the standard deviation."""
        return np.sqrt(self.squares / self.count)


def combined(surveys: Iterable[Survey]) -> Survey:
    return reduce(Survey.__add__, surveys)


def _extremes(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)])


def _widest(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])
