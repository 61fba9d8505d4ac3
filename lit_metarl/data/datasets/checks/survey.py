"""What one pass over logged rows finds. Shapes: W columns of a transition, S observation size."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from lit_metarl.data.datasets.files.episodes import Episode, Shape

#: In the column of ends, for an episode whose file says how it ended.
TERMINAL, TIME_LIMIT = -1, -2
#: As a share of a column's range: how far two copies of an observation may differ by how they were written.
_ROUNDING = 1e-3


def with_ends(episode: Episode) -> np.ndarray:
    """(T, W + 1). The column of ends is 0 but on the last row, which has `TERMINAL`, `TIME_LIMIT` or else T."""
    length, width = episode.rows.shape
    rows = np.zeros((length, width + 1), dtype="<f4")
    rows[:, :-1] = episode.rows
    rows[-1, -1] = {None: length, True: TERMINAL, False: TIME_LIMIT}[episode.terminal]
    return rows


class Chain(NamedTuple):
    """How rows follow one another within their episodes. Each field is a count."""

    #: Rows that have a successor; those whose successor begins elsewhere than they ended; and those of the latter whose
    #: successor ends where they began.
    links: int
    breaks: int
    reversals: int
    #: Episodes that move, although their next observations all equal their own rows' observations, or one another.
    frozen: int
    #: Episodes of a single row, which end in no terminal.
    lone: int

    @classmethod
    def of(cls, before: np.ndarray, after: np.ndarray, ends: np.ndarray) -> Self:
        """From (R, S) observations and next observations, and the (R,) column of ends."""
        linked, slack = ends[:-1] == 0, _ROUNDING * np.ptp(before, axis=0)
        breaks = linked & (abs(after[:-1] - before[1:]) > slack).any(axis=1)
        reversals = breaks & (abs(before[:-1] - after[1:]) <= slack).all(axis=1)
        starts = np.flatnonzero(np.append(True, ~linked))
        lengths = np.diff(starts, append=len(ends))

        def changes(values: np.ndarray) -> np.ndarray:
            """Per episode, how often from one row to the next."""
            return np.add.reduceat(np.append(linked & (values[1:] != values[:-1]).any(axis=1), 0), starts)

        moves = np.logical_or.reduceat((before != after).any(axis=1), starts)
        frozen = (changes(before) > 1) & (~moves | (changes(after) == 0))
        lone = (lengths == 1) & (ends[starts] != TERMINAL)
        return cls(*(int(flags.sum()) for flags in (linked, breaks, reversals, frozen, lone)))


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
    #: The counts of a `Chain`.
    chain: np.ndarray
    #: The length of the shortest episode whose file does not say why it ended, or infinity.
    shortest_unexplained: float

    @classmethod
    def of(cls, marked: np.ndarray, shape: Shape) -> Self:
        """From consecutive rows `with_ends`."""
        rows, ends = marked[:, :-1].astype(np.float64), marked[:, -1]
        before, after = (rows[:, shape.columns[key]] for key in ("observation", "next_observation"))
        return cls(
            len(rows),
            mean := rows.mean(axis=0),
            np.square(rows - mean).sum(axis=0),
            _extremes(rows),
            _extremes(rows[ends == 0]),
            np.square(after - before).sum(axis=0),
            np.array(Chain.of(before, after, ends)),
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
            self.chain + other.chain,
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
